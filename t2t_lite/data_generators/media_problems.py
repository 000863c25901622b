"""Problems whose inputs or targets are images, recordings, numbers or classes."""

import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from t2t_lite.data_generators.encoders.array_encoder import ArrayEncoder, UnreadableError
from t2t_lite.data_generators.encoders.audio_encoder import AudioEncoder
from t2t_lite.data_generators.encoders.image_encoder import ImageEncoder
from t2t_lite.data_generators.encoders.real_encoder import RealEncoder
from t2t_lite.data_generators.encoders.symbol_encoder import SymbolEncoder
from t2t_lite.data_generators.problem import Problem
from t2t_lite.data_generators.problem_hparams import ModalityType, ProblemHParams
from t2t_lite.data_generators.records.steps import Sample, Step
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.text_encoder import ClassLabelEncoder
from t2t_lite.data_generators.text_problems import Text2TextProblem
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams

__all__ = ["AudioEncoder", "ClassLabelEncoder", "ImageEncoder", "MediaProblem", "RealEncoder"]


class MediaProblem(Text2TextProblem):
    """A problem with features that are not text.

    A subclass writes `fixed_encoders` and `generate_samples`. Any other feature is text.
    A sample's value is whatever that feature's encoder takes; a class is given by name or number.
    One that cannot be read is dropped and named.
    """

    is_generate_per_split = True
    dataset_splits: Sequence[Mapping[str, Any]] = (
        {"split": "train", "shards": 10},
        {"split": "eval", "shards": 1},
    )
    _has_arrays = True

    def fixed_encoders(self) -> dict[str, Any]:
        """An `ImageEncoder`, `AudioEncoder`, `RealEncoder` or `ClassLabelEncoder` by feature."""
        raise UserError(f"{type(self).__name__} must define fixed_encoders.")

    @property
    def _text_features(self) -> list[str]:
        fixed = self.fixed_encoders()
        return [feature for feature in super()._text_features if feature not in fixed]

    def _other_encoders(self, data_dir: str) -> dict[str, Any]:
        return self.fixed_encoders()

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        text = super().feature_encoders(data_dir) if self._text_features else {}
        return text | self.fixed_encoders()

    def _steps(self, encoders: Mapping[str, Any]) -> list[Step]:
        fixed = {
            f: e for f, e in encoders.items() if isinstance(e, ArrayEncoder | ClassLabelEncoder)
        }
        last = functools.partial(_encode_fixed, self.name, fixed, self._max_sample_length)
        return super()._steps(encoders) + [last] * bool(fixed)

    def _hashable_form(self, sample: Sample | Dropped) -> Any:
        if isinstance(sample, Dropped):
            return sample
        fixed = self.fixed_encoders()
        return {name: digest(value, fixed.get(name)) for name, value in sample.items()}

    def _settings(self) -> str:
        fixed = {}
        for feature, encoder in self.fixed_encoders().items():
            public = {name: x for name, x in vars(encoder).items() if not name.startswith("_")}
            fixed[feature] = bytes(encoder) if isinstance(encoder, ClassLabelEncoder) else public
        return super()._settings() + ascii(fixed)

    def hparams(self, defaults: ProblemHParams, model_hparams: HParams | None) -> None:
        prefixes = {"inputs": self.inputs_prefix, "targets": self.targets_prefix}
        for feature, encoder in self._encoders.items():
            defaults.modality[feature] = modality_of(encoder)
            defaults.vocab_size[feature] = encoder.vocab_size
            if defaults.modality[feature] == ModalityType.SYMBOL:
                defaults.prefix[feature] = prefixes[feature]

    @property
    def augmentation(self) -> str:  # type: ignore[override]
        """Grey images are often of writing, which must not be mirrored."""
        inputs = self._encoders.get("inputs")
        if self._was_copy or self._was_reversed:
            return "none"
        if isinstance(inputs, ImageEncoder):
            is_described = modality_of(self._encoders["targets"]) != ModalityType.CLASS_LABEL
            if is_described:  # A caption or a number may speak of place or colour.
                return "none"
            return "crop+flip+colour|erase" if inputs.channels == 3 else "warp"
        if isinstance(inputs, AudioEncoder):
            return "time_mask+frequency_mask"
        return "none"

    def eval_metrics(self) -> list[str]:
        targets = self.problem_info.reorient(self._encoders)["targets"]
        if isinstance(targets, ClassLabelEncoder):
            return ["accuracy"]
        if isinstance(targets, RealEncoder):
            return ["rmse", "mae", "pearson"]
        tokens = Problem.eval_metrics(self)
        if isinstance(targets, ArrayEncoder) or "inputs" not in self._encoders:
            return [*tokens, "perplexity"]
        if isinstance(targets, SymbolEncoder):
            return [*tokens, "bleu", "chrf", "exact_match"]
        return [*tokens, "bleu", "chrf"]


def _encode_fixed(
    problem: str, encoders: Mapping[str, Any], max_length: int, sample: Sample
) -> Sample | Dropped:
    example = dict(sample)
    for feature, encoder in encoders.items():
        if feature not in sample:
            raise UserError(f"{problem} yielded a sample without {feature}. Give it both.")
        value, is_class = sample[feature], isinstance(encoder, ClassLabelEncoder)
        try:
            record = [_class_number(value, encoder)] if is_class else encoder.codec.to_record(value)
        except UnreadableError as error:
            return Dropped(error.reason, file=_file_named(value, encoder))
        if max_length and not is_class and encoder.codec.count_steps(len(record)) > max_length:
            return Dropped("too_long", file=_file_named(value, encoder))
        example[feature] = record
    return example


def digest(value: Any, encoder: Any) -> Any:
    """A hashable stand-in for a sample's value. A file is represented by its content's hash."""
    if isinstance(value, np.ndarray):
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, list | tuple):
        return [digest(item, encoder) for item in value]
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if _file_named(value, encoder) and os.path.isfile(value):  # noqa: PTH113  It never raises.
        try:
            with Path(value).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            pass
    return value


def _file_named(value: Any, encoder: Any) -> str:
    is_path = isinstance(value, str | os.PathLike)
    return os.fspath(value) if is_path and isinstance(encoder, ImageEncoder | AudioEncoder) else ""


def _class_number(label: Any, encoder: ClassLabelEncoder) -> int:
    if isinstance(label, int | np.integer) and 0 <= label < encoder.vocab_size:
        return int(label)
    try:
        return encoder.encode(label)
    except ValueError as error:
        raise UnreadableError("unknown_label", str(error)) from None


def modality_of(encoder: Any) -> str:
    if isinstance(encoder, ClassLabelEncoder):
        return ModalityType.CLASS_LABEL
    return encoder.modality if isinstance(encoder, ArrayEncoder) else ModalityType.SYMBOL
