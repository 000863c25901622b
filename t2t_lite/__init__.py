"""Text-to-text data and modelling on current TensorFlow.

import t2t_lite

t2t_lite.configure()
model = t2t_lite.load("my_model")
model.decode(["A dog runs."])
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from t2t_lite.machine import configure

if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike

    from t2t_lite.inference.model import Model

__all__ = ["configure", "load"]
__version__ = "0.1.0"

_log = logging.getLogger(__name__)


def load(
    output_dir: str | PathLike[str],
    *,
    engine: str = "auto",
    quantization: str | None = None,
    shortlist: str | PathLike[str] | None = None,
    precision: str = "float32",
    ensemble_with: Sequence[str | PathLike[str]] = (),
    **options: Any,
) -> Model:
    """Opens a model directory for decoding and scoring.

    Args:
        output_dir: A directory written by `t2t-trainer` or `t2t-import`, or by Tensor2Tensor;
            or an export for CTranslate2.
        engine: `tensorflow`, `ctranslate2`, or `auto` for the one that starts and runs fastest.
            With `auto`, imports and models of the first release stay on TensorFlow.
        quantization: `int8` for CTranslate2's 8-bit weights, which change some outputs.
        shortlist: A data directory with the model's vocabulary. CTranslate2 then considers only
            the target tokens that translate an input's tokens there.
        precision: For TensorFlow: `float32`, `bfloat16`, `float16`, or `auto` for the fastest
            safe one here.
        ensemble_with: More models of the same vocabulary, whose probabilities are averaged in.
        **options: Any of the following, each of which is also a flag.

    Keyword Args:
        checkpoint_path: A checkpoint to use in place of the best one, or of T2T's latest.
        hparams: Other length limits, sampling or decoding defaults. For a T2T directory without
            `hparams.json`, the `--hparams` that it was trained with.
        hparams_set, model, problem: Checked against the model. A T2T directory that has not
            stored them needs them.
        data_dir: A data directory whose vocabulary is checked. T2T keeps a model's there.
        vocab_file: A T2T model's vocabulary; or two, for inputs and targets, with a comma between.
        target_space_id: The target space of a T2T model's problem.
        source_language, target_language: The language codes for a multilingual model.
        inputs_prefix: Replaces the text that is put before each input.
        task: A task of a mixture, whose prefix is put before each input.
    """
    from t2t_lite.importers.pretrained import Options
    from t2t_lite.inference import loading
    from t2t_lite.inference.engines.choice import EngineOptions
    from t2t_lite.inference.model import Model

    computing = EngineOptions(
        engine=engine, precision=precision, quantization=quantization, shortlist=shortlist
    )
    members = loading.open_models(output_dir, ensemble_with, Options(**options))
    predictor = loading.make_predictor(members, computing, Options(**options))
    origins = " and ".join(str(member.origin) for member in members)
    _log.info("Loaded %s\nComputing in %s", origins, predictor.engine.describe())
    return Model(predictor)
