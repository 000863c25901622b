"""From directories to the engine that runs them."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from t2t_lite import machine
from t2t_lite.data_generators.problem_hparams import forced_ids, have_same_ids
from t2t_lite.errors import UserError
from t2t_lite.importers.opening import open_model
from t2t_lite.importers.pretrained import Options, Pretrained
from t2t_lite.inference.engines.engine import Engine
from t2t_lite.store.atomic import StrPath

if TYPE_CHECKING:
    from t2t_lite.models.t2t_model import T2TModel

__all__: list[str] = []


def open_all(path: StrPath, others: Sequence[StrPath], options: Options) -> list[Pretrained]:
    """A model, and those that are to decode with it, which use their best checkpoints."""
    first = open_model(path, options)
    options = dataclasses.replace(options, checkpoint_path=None)
    members = [first, *(open_model(other, options) for other in others)]
    for other, member in zip(others, members[1:], strict=True):
        if not have_same_ids(first.problem, member.problem):
            raise UserError(
                f"{other} has another vocabulary than {path}, so they cannot decode together. "
                "Make their data with --vocab_from."
            )
        if _beginnings(first) != _beginnings(member):
            raise UserError(
                f"{other} and {path} begin their texts differently, by prefix, language or "
                "prepend_mode, so they cannot decode together."
            )
    return members


def _beginnings(found: Pretrained) -> tuple:
    problem, hparams = found.problem, found.hparams
    prefixes = {feature: text for feature, text in problem.prefix.items() if text}
    return prefixes, forced_ids(problem), hparams.prepend_mode, hparams.decoder_start_id


def built(members: Sequence[Pretrained], precision: str) -> "T2TModel":
    from t2t_lite.models.ensemble import Ensemble

    models = [member.build(machine.resolve_precision(precision)) for member in members]
    return models[0] if len(models) == 1 else Ensemble(models)


def engine_of(members: Sequence[Pretrained], precision: str) -> Engine:
    if len(members) == 1 and members[0].is_export:
        from t2t_lite.inference.engines.ctranslate2_engine import CTranslate2Engine

        if precision not in ("float32", "auto"):
            raise UserError("An export computes as it was written. Drop --precision.")
        return CTranslate2Engine(members[0])
    from t2t_lite.inference.engines.tensorflow_engine import TensorFlowEngine

    return TensorFlowEngine(built(members, precision))
