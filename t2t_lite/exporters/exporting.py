"""Writes a model for another runtime, and checks the result: what `t2t-exporter` does."""

import logging
import time
from pathlib import Path
from typing import Any

from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.exporters import checking
from t2t_lite.exporters.checking import Agreement
from t2t_lite.importers.opening import open_model
from t2t_lite.importers.pretrained import Options, Pretrained
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.store import new_folder, remote
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir

__all__ = ["Agreement", "export"]

FORMATS = ("saved_model", "ctranslate2")
QUANTIZATIONS = ("float32", "int8")

_log = logging.getLogger(__name__)


def export(
    output_dir: StrPath,
    export_dir: StrPath,
    format: str = "saved_model",
    *,
    quantization: str = "float32",
    settings: DecodeSettings | None = None,
    check_inputs: StrPath | None = None,
    **options: Any,
) -> tuple[Path, Agreement]:
    """Returns the export's folder, which appears only when it is whole and has passed its check.

    Of a remote one, it is the local copy.

    Args:
        output_dir: A model directory, ours or Tensor2Tensor's.
        export_dir: For a SavedModel, the folder of the numbered versions; else a new folder.
        format: `saved_model` or `ctranslate2`.
        quantization: `float32`, or `int8` for CTranslate2.
        settings: The search that is built into a SavedModel. The default is the decoder's.
        check_inputs: A file of inputs, on which the export is compared with the model. The
            default is those of the run's dev samples, and some that are made up.
        **options: As for `t2t_lite.load`.
    """
    if format not in FORMATS:
        raise UnknownNameError("format", format, FORMATS)
    if quantization not in QUANTIZATIONS:
        raise UnknownNameError("quantization", quantization, QUANTIZATIONS)
    settings, place, working_name = settings or DecodeSettings(), export_dir, ""
    if format == "saved_model":
        if quantization != "float32":
            raise UserError("A SavedModel is float32. Add --format=ctranslate2 for int8.")
        place, working_name = _next_version(place), "next"
    elif settings != DecodeSettings():
        raise UserError("CTranslate2 is told how to search as it decodes. Drop --decode_hparams.")
    new_folder.check(place, "--export_dir")
    found = open_model(output_dir, Options(**options))
    found.check_weights()
    samples = checking.samples(found, ModelDir(output_dir), check_inputs)
    with new_folder.made(place, "--export_dir", working_name) as draft:
        if format == "saved_model":
            agreement = _as_saved_model(found, draft, settings, samples)
        else:
            agreement = _for_ctranslate2(found, draft, quantization, samples)
    _log.info("The export is in %s", place)
    return remote.for_reading(place), agreement


def _next_version(export_dir: StrPath) -> StrPath:
    """The time in seconds, as in T2T. TensorFlow Serving takes the highest number."""
    if remote.is_remote(export_dir):
        return f"{str(export_dir).rstrip('/')}/{int(time.time())}"
    folder = Path(export_dir).expanduser()
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give a folder as --export_dir.")
    taken = [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]
    return folder / str(max([int(time.time()), *(number + 1 for number in taken)]))


def _as_saved_model(
    found: Pretrained, folder: Path, settings: DecodeSettings, samples: checking.Samples
) -> Agreement:
    chosen = settings._for_model(found.hparams)
    lacking = "temperature mbr split_sentences batch_size write_beam_scores keep_markers"
    for name in lacking.split():
        if getattr(chosen, name):
            cure = "Give temperature=0" if name == "temperature" else "Drop it"
            raise UserError(f"A SavedModel has no {name}. {cure} in --decode_hparams.")
    if chosen.max_input_size > 0:
        raise UserError("A SavedModel reads its inputs whole. Drop max_input_size.")

    from t2t_lite.exporters import saved_model
    from t2t_lite.exporters.folding import bodies

    model = found.build()
    saved_model.write(bodies.folded(model), chosen, folder)
    return saved_model.compare(model, chosen, folder, samples).demanded()


def _for_ctranslate2(
    found: Pretrained, folder: Path, quantization: str, samples: checking.Samples
) -> Agreement:
    from t2t_lite.exporters import to_ctranslate2

    to_ctranslate2.check_expressible(found)
    model = found.build()
    to_ctranslate2.write(model, found, quantization, folder)
    agreement = to_ctranslate2.compare(model, folder, samples)
    return agreement.demanded() if quantization == "float32" else agreement
