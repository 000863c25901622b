"""Training only part of a model: frozen weights, and low-rank adapters (Hu et al., 2021)."""

import re

from t2t_lite.errors import UserError
from t2t_lite.layers.base import named_weights, sublayers
from t2t_lite.layers.dense import Dense
from t2t_lite.models.t2t_model import T2TModel

__all__: list[str] = []


def adapt(model: T2TModel) -> None:
    """Does what the hparams `lora_rank` and `freeze` ask for."""
    hparams = model.hparams
    if hparams.lora_rank:
        for name, weight in named_weights(model).items():
            is_head = name.startswith("targets/") and not model.problem_hparams.is_autoregressive
            # A small head may be new, and that bias keeps experts balanced.
            weight.trainable = is_head or name.endswith("/gating/bias")
        kernels = {path: x for path, x in sublayers(model).items() if isinstance(x, Dense)}
        for path in _matching("lora_layers", hparams.lora_layers, list(kernels)):
            kernels[path]._add_adapter(hparams.lora_rank)
    if hparams.freeze:
        weights = named_weights(model)
        for name in _matching("freeze", hparams.freeze, list(weights)):
            weights[name].trainable = False
    if not any(weight.trainable for weight in model.weights):
        raise UserError(f"freeze={hparams.freeze} leaves nothing to train. Narrow it.")


def _matching(hparam: str, pattern: str, names: list[str]) -> list[str]:
    try:
        found = [name for name in names if re.search(pattern, name)]
    except re.error as error:
        raise UserError(f"{hparam}={pattern} is no regular expression: {error}.") from None
    if not found:
        some = ", ".join(names[:: len(names) // 4 + 1])
        raise UserError(f"{hparam}={pattern} matches nothing. Names here look like: {some}.")
    return found
