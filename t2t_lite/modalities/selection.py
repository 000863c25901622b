"""Selects a model's modalities: the problem's, unless the body or the hparams name others."""

import logging
from collections.abc import Mapping

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.hparams import HParams
from t2t_lite.modalities.identity import IdentityModality
from t2t_lite.modalities.image import PixelModality
from t2t_lite.modalities.modality import Modality

_log = logging.getLogger(__name__)


def make_modalities(
    hparams: HParams, problem: ProblemHParams, preferred: Mapping[str, str]
) -> tuple[Modality | None, Modality]:
    """Builds the input and target modalities. With tied embeddings they are one object.

    `preferred` has a body's replacements for a problem's modalities, by name.
    """
    names = {feature: _full_name(name) for feature, name in problem.modality.items()}
    names = {f: preferred.get(n, n) for f, n in names.items()} | _overrides(hparams, problem)

    def make(feature: str, name: str, settings: HParams = hparams) -> Modality:
        cls = _modality_class(names[feature], feature, problem)
        return cls(settings, problem.feature(feature), name)

    if not problem.has_inputs:
        return None, make("targets", "targets")
    kinds = {(names[f], problem.vocab_size.get(f), problem.feature(f).has_eos) for f in names}
    if len(kinds) > 1 or not problem.feature("targets").has_eos:
        # As in T2T, unlike vocabularies switch all sharing off.
        unshared = HParams(**hparams.values() | {"shared_embedding_and_softmax_weights": False})
        modalities = make("inputs", "inputs"), make("targets", "targets", unshared)
        for name in unshared.names_read() - {"shared_embedding_and_softmax_weights"}:
            hparams.get(name)  # What was read from the copy has had an effect.
        return modalities
    if hparams.shared_embedding_and_softmax_weights or hparams.shared_embedding:
        shared = make("targets", "shared")
        return shared, shared
    return make("inputs", "inputs"), make("targets", "targets")


def _full_name(name: str) -> str:
    return name if ":" in name else f"{name}:default"


def _overrides(hparams: HParams, problem: ProblemHParams) -> dict[str, str]:
    modalities = {}
    items = [] if hparams.input_modalities == "default" else hparams.input_modalities.split(";")
    for item in filter(None, map(str.strip, items)):
        feature, _, name = item.partition(":")
        if feature != "inputs" or not problem.has_inputs:
            cure = "Write input_modalities=inputs:TYPE:NAME."
            raise UnknownNameError("input feature", feature, ["inputs"] * problem.has_inputs, cure)
        modalities[feature] = _full_name(name)
    if hparams.target_modality not in ("default", ""):
        modalities["targets"] = _full_name(hparams.target_modality)
    return modalities


def _modality_class(name: str, feature: str, problem: ProblemHParams) -> type[Modality]:
    cls, kind = registry.MODALITIES[name], problem.feature(feature).kind
    new_kind = name.split(":")[0]
    if feature == "inputs":
        has_bottom = (cls.bottom, cls.masked_bottom) != (Modality.bottom, Modality.masked_bottom)
        is_valid = has_bottom and (new_kind in (kind, "generic") or kind in cls.also_takes)
        is_valid &= not issubclass(cls, PixelModality)
    else:
        is_valid = cls.top is not Modality.top and new_kind in (kind, "generic")
        is_valid &= not (kind == "image" and cls is IdentityModality)
        if problem.is_autoregressive:  # The decoder reads what it has written.
            reading = cls.bottom, cls.previous_bottom
            is_valid &= reading != (Modality.bottom, Modality.previous_bottom)
    if not is_valid:
        hparam = "input_modalities" if feature == "inputs" else "target_modality"
        raise UserError(
            f"The modality {name} does not take {feature} that are {kind}. Set {hparam}=default."
        )
    if new_kind not in (kind, "generic"):
        _log.warning("The %s are %s, and go through the modality %s.", feature, kind, name)
    return cls
