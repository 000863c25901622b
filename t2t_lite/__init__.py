"""Text-to-text data and modelling on current TensorFlow.

import t2t_lite

t2t_lite.configure()
model = t2t_lite.load("my_model")
model.decode(["A dog runs."])
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from t2t_lite.machine import configure

if TYPE_CHECKING:
    from os import PathLike

    from t2t_lite.inference.model import Model

__all__ = ["configure", "load"]
__version__ = "0.1.0"


def load(
    output_dir: str | PathLike[str],
    *,
    checkpoint_path: str | PathLike[str] | None = None,
    precision: str = "float32",
    hparams: str = "",
) -> Model:
    """Opens a model directory for decoding and scoring.

    Args:
        output_dir: A directory written by `t2t-trainer`.
        checkpoint_path: A checkpoint to use in place of the best one on dev.
        precision: `float32`, `bfloat16`, or `auto` for the faster of them on this machine.
        hparams: Other length limits or sampling, as in `sampling_method=random,sampling_temp=0.7`.
    """
    from t2t_lite.inference import loading

    return loading.load(output_dir, checkpoint_path, precision, hparams)
