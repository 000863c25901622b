"""Sparse upcycling: starts a mixture of experts from a dense model (Komatsuzaki et al., 2023)."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from t2t_lite.errors import UserError
from t2t_lite.importers.pretrained import Pretrained
from t2t_lite.store.checkpoint import LazyArrays

_IN_A_MIXTURE = re.compile(r"(?P<layer>.*/feed_forward)/experts/")
_IN_AN_EXPERT = re.compile(r"/expert_(?P<number>\d+)/(?P<part>\w+)/(?P<kind>kernel|bias)$")


def expert_hparams(dense: Pretrained, named: Mapping[str, Any]) -> dict[str, Any]:
    """Hparams for experts that start out equal to `dense`, unless the `named` set has its own."""
    if dense.settings.model != "transformer":
        raise UserError(f"Experts can start from a transformer, not from a {dense.settings.model}.")
    biases = {"moe_bias": dense.hparams.ffn_bias}
    if named.get("moe_layers"):
        return biases
    width = str(dense.hparams.filter_size)
    return {"moe_layers": "all", "moe_num_experts": 8, "moe_hidden_sizes": width, **biases}


def expert_weights(variables: Mapping[str, Any], dense: LazyArrays) -> LazyArrays:
    """Copies each feed-forward network into its experts. Routers keep their initial weights."""
    replaced = {found["layer"] for name in variables if (found := _IN_A_MIXTURE.match(name))}
    weights = {n: read for n, read in dense.items() if n.partition("/network/")[0] not in replaced}
    for name, variable in variables.items():
        if not (mixture := _IN_A_MIXTURE.match(name)):
            continue
        weights[name] = variable.numpy
        if "/shared/narrow/" in name:  # So that it adds nothing yet.
            weights[name] = functools.partial(np.zeros, variable.shape, np.float32)
        elif expert := _IN_AN_EXPERT.search(name):
            if expert["part"].startswith("hidden"):
                raise UserError(
                    "A dense model can start only experts of one hidden layer. Give "
                    "moe_hidden_sizes one number."
                )
            if read := dense.get(f"{mixture['layer']}/network/{expert['part']}/{expert['kind']}"):
                weights[name] = functools.partial(
                    _copy_to_expert, read, variable.shape, **expert.groupdict()
                )
    return weights


def _copy_to_expert(
    read: Callable[[], np.ndarray], shape: Any, number: str, part: str, kind: str
) -> np.ndarray:
    """A narrower expert takes a slice of the hidden units, and its output is scaled up to match."""
    array, axis = read(), 0 if part == "narrow" else -1
    if (part, kind) == ("narrow", "bias"):
        return array
    old, new = array.shape[axis], shape[axis]
    units = array.take((int(number) * new + np.arange(new)) % old, axis)
    return units * (old / new) if part == "narrow" else units
