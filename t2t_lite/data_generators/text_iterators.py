"""T2T's helpers for `generate_samples`: samples from the lines of text files.

They never yield `Dropped`, because T2T's problems expect dictionaries. Unlike T2T's, they
refuse files of unequal length, and say how many lines they left out.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.data_generators.sources.pairs import zip_lines
from t2t_lite.data_generators.text_problems import Sample, without_dropped
from t2t_lite.errors import UserError
from t2t_lite.special_tokens import EOS_ID
from t2t_lite.store.atomic import StrPath

__all__ = [
    "text2class_txt_iterator",
    "text2self_txt_iterator",
    "text2text_generate_encoded",
    "text2text_txt_iterator",
    "text2text_txt_tab_iterator",
    "txt_line_iterator",
]


def txt_line_iterator(txt_path: StrPath) -> Iterator[str]:
    """The lines of a file, without the white space around them."""
    return (line.strip() for line in read_lines(txt_path))


def text2text_txt_iterator(source_txt_path: StrPath, target_txt_path: StrPath) -> Iterator[Sample]:
    """`inputs` and `targets` from two files, line for line. Blank lines are kept."""
    for inputs, targets in _line_pairs(source_txt_path, target_txt_path):
        yield {"inputs": inputs, "targets": targets}


def text2text_txt_tab_iterator(txt_path: StrPath) -> Iterator[Sample]:
    """`inputs` and `targets` from before and after the first tab of each line."""
    rows = (line.partition("\t") for line in txt_line_iterator(txt_path))
    samples: Iterator[Sample | Dropped] = (
        {"inputs": inputs.strip(), "targets": targets.strip()} if tab else Dropped("missing_column")
        for inputs, tab, targets in rows
    )
    return without_dropped(samples, str(txt_path))


def text2self_txt_iterator(txt_path: StrPath) -> Iterator[Sample]:
    """`targets` from each line."""
    return ({"targets": line} for line in txt_line_iterator(txt_path))


def text2class_txt_iterator(
    source_txt_path: StrPath, label_txt_path: StrPath, class_strs: Sequence[str] | None = None
) -> Iterator[Sample]:
    """`inputs` and `label` from two files. A label is a number, or else one of `class_strs`."""
    numbers = {name: number for number, name in enumerate(class_strs or ())}
    for line, (inputs, text) in enumerate(_line_pairs(source_txt_path, label_txt_path), start=1):
        try:
            label = numbers[text] if numbers else int(text)
        except (KeyError, ValueError):
            wanted = f"one of {', '.join(numbers)}" if numbers else "a whole number"
            raise UserError(
                f"{label_txt_path}, line {line}: {text!r} is no label. Write {wanted}."
            ) from None
        yield {"inputs": inputs, "label": label}


def text2text_generate_encoded(
    sample_generator: Iterable[Sample | Dropped],
    vocab: Any,
    targets_vocab: Any = None,
    has_inputs: bool = True,
    inputs_prefix: str = "",
    targets_prefix: str = "",
) -> Iterator[Sample]:
    """Encodes the samples' texts as ids that end in EOS."""
    sides = {"targets": (targets_vocab or vocab, targets_prefix)}
    if has_inputs:
        sides["inputs"] = (vocab, inputs_prefix)
    for sample in without_dropped(sample_generator, "The samples"):
        yield sample | {
            feature: [*encoder.encode(prefix + sample[feature]), EOS_ID]
            for feature, (encoder, prefix) in sides.items()
        }


def _line_pairs(first: StrPath, second: StrPath) -> Iterator[tuple[str, str]]:
    rows = zip_lines(first, second, "utf-8")
    return ((row[0].strip(), row[1].strip()) for row in rows if None not in row)
