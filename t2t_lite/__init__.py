"""Text-to-text data and modelling on current TensorFlow.

import t2t_lite

t2t_lite.configure()
model = t2t_lite.load("my_model")
model.decode(["A dog runs."])
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from t2t_lite import machine
from t2t_lite.machine import configure

if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike

    from t2t_lite.inference.model import Model

__all__ = ["configure", "load"]
__version__ = "0.1.0"


def load(
    output_dir: str | PathLike[str],
    *,
    precision: str = "float32",
    ensemble_with: Sequence[str | PathLike[str]] = (),
    **options: Any,
) -> Model:
    """Opens a model directory for decoding and scoring.

    Args:
        output_dir: A directory written by `t2t-trainer` or `t2t-import`, or by Tensor2Tensor;
            or an export for CTranslate2.
        precision: `float32`, `bfloat16`, `float16`, or `auto` for the fastest safe one here.
        ensemble_with: More models of the same vocabulary, whose probabilities are averaged in.
        **options: Any of the following, each of which is also a flag.

    Keyword Args:
        checkpoint_path: A checkpoint to use in place of the best one, or of T2T's latest.
        hparams: Other length limits, sampling or decoding defaults. For a T2T directory without
            `hparams.json`, the `--hparams` that it was trained with.
        hparams_set, model, problem: Checked against the model, or taken where T2T has not stored
            them.
        data_dir: Its vocabulary is checked against the model's. T2T keeps a model's there.
        vocab_file: A T2T model's vocabulary; or two, for inputs and targets, with a comma between.
        target_space_id: That of a T2T model's problem.
        source_language, target_language: Codes of a multilingual model.
        inputs_prefix: Replaces the text that is put before each input.
        task: Replaces it by the prefix of that task of a mixture.
    """
    from t2t_lite.importers.pretrained import Options
    from t2t_lite.inference import loading
    from t2t_lite.inference.model import Model

    machine.check_precision(precision)
    members = loading.open_all(output_dir, ensemble_with, Options(**options))
    engine = loading.engine_of(members, precision)
    origins = " and ".join(str(member.origin) for member in members)
    logging.getLogger(__name__).info("Loaded %s\nComputing in %s", origins, engine.describe())
    return Model(engine)
