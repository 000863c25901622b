"""Finds a T2T model's vocabularies, which its checkpoint does not hold."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.data_generators.text_encoder import (
    ByteTextEncoder,
    ClassLabelEncoder,
    SubwordTextEncoder,
    TokenTextEncoder,
)
from t2t_lite.errors import UserError
from t2t_lite.store import remote

_UNKNOWN_TOKENS = ("UNK", "<UNK>", "<unk>")

_log = logging.getLogger(__name__)


def from_flag(files: str, sizes: Mapping[str, int], has_classes: bool) -> dict[str, Any]:
    """Loads the encoders of `--vocab_file`: one file for all features, or one for each."""
    paths = [files] if Path(files).expanduser().exists() else files.split(",")
    if len(paths) > len(sizes):
        raise UserError(f"--vocab_file names {len(paths)} files for {len(sizes)} features.")
    encoders: dict[str, Any] = {}
    for feature, path in zip(sizes, [*paths, paths[-1]], strict=False):
        if feature == "targets" and has_classes:
            has_labels = len(paths) > 1
            encoders[feature] = _labels(sizes[feature], path if has_labels else None)
        else:
            encoders[feature] = _encoder(remote.for_reading(path))
    return encoders


def find(folders: Sequence[Path], sizes: Mapping[str, int], has_classes: bool) -> dict[str, Any]:
    """Finds for each feature the only vocabulary of its size, in the first folder that has one."""
    candidates = [[_encoder(path) for path in _vocabulary_files(folder)] for folder in folders]
    encoders: dict[str, Any] = {}
    for feature, size in sizes.items():
        if feature == "targets" and has_classes:
            encoders[feature] = _labels(size, None)
            continue
        fitting = ({bytes(e): e for e in group if e.vocab_size == size} for group in candidates)
        choices = list(next(filter(None, fitting), {}).values())
        if len(choices) == 1:
            encoders[feature] = choices[0]
        elif not choices and size == ByteTextEncoder().vocab_size:
            encoders[feature] = ByteTextEncoder()
        else:
            seen = choices or [encoder for group in candidates for encoder in group]
            there = ", ".join(f"{e.filename} has {e.vocab_size}" for e in seen) or "there is none"
            raise UserError(
                f"The {feature} need one vocabulary of {size} entries, and {there}. Name it with "
                "--vocab_file, or two as --vocab_file=INPUTS,TARGETS."
            )
        _log.info("The vocabulary of the %s: %s", feature, encoders[feature].filename or "bytes")
    return encoders


def check_sizes(encoders: Mapping[str, Any], sizes: Mapping[str, int]) -> None:
    for feature, size in sizes.items():
        encoder = encoders[feature]
        if encoder.vocab_size != size:
            raise UserError(
                f"{getattr(encoder, 'filename', None) or 'The vocabulary'} has "
                f"{encoder.vocab_size} entries, and the checkpoint's {feature} have {size}. Give "
                "the --vocab_file that it was trained with, or two as INPUTS,TARGETS."
            )


def problem_name(encoder: Any) -> str:
    """Returns the name of the problem that T2T named a vocabulary file after."""
    name = Path(getattr(encoder, "filename", None) or "").name
    match = re.fullmatch(r"vocab\.(\w+)\.(\d+\.subwords|tokens).*", name)
    return match[1] if match else ""


def _vocabulary_files(folder: Path) -> list[Path]:
    ours = (".sentencepiece", ".pieces", ".safetensors")
    return [p for p in sorted(folder.glob("vocab*")) if p.is_file() and p.suffix not in ours]


def _encoder(path: Path) -> Any:
    entries = [line.strip() for line in read_lines(path)]
    if entries and all(re.fullmatch(r"(['\"]).*\1", entry, re.DOTALL) for entry in entries[:2]):
        return SubwordTextEncoder(path)
    return TokenTextEncoder(
        path, replace_oov=next((u for u in _UNKNOWN_TOKENS if u in entries), None)
    )


def _labels(count: int, path: str | None) -> ClassLabelEncoder:
    if path:
        return ClassLabelEncoder(class_labels_fname=remote.for_reading(path))
    _log.info("Classes go by their numbers. To name them: --vocab_file=VOCABULARY,LABELS.")
    return ClassLabelEncoder([str(number) for number in range(count)])
