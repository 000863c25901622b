"""Program synthesis from four input-output examples."""

import re
import zlib
from collections.abc import Iterator
from typing import Any

from t2t_lite import registry
from t2t_lite.data_generators.catalogue.programs import (
    UNDEFINED,
    WORDS,
    Program,
    ProgramError,
    Value,
)
from t2t_lite.data_generators.problem import DatasetSplit, built_in
from t2t_lite.data_generators.text_encoder import TokenTextEncoder
from t2t_lite.data_generators.text_problems import Sample, Text2TextProblem

LISTS = (
    [3, -2, 1],
    [-5, 4, 0, 2, -1],
    [2, 2, -4, 1, -3, 0, 3],
    [1, -5, 3, 0, -2, 4, -1, 2, -4, -3, 4, 0, -5, 1, -2],
)


@registry.register_problem
class AlgorithmicListPrograms(Text2TextProblem):
    """Inputs are as in `[ 3 -2 1 ] -> 14 ; ...`, and targets as in `b = map ( sq , a ) ; ...`.

    Each behaviour comes once, with the shortest program found for it. A hash of the behaviour
    puts one in twenty in dev, and as many in test.
    """

    is_generate_per_split = True
    dataset_splits = tuple({"split": split, "shards": 1} for split in ("train", "eval", "test"))
    #: How many programs are sampled, and how many statements each has before it is pruned.
    num_programs, program_length = 200_000, 5

    def __init__(self, **suffixes: bool) -> None:
        super().__init__(**suffixes)
        self._shortest: dict[str, Program] = {}

    def fingerprint(self, data_dir: str, tmp_dir: str) -> str | None:
        self._shortest = {}  # They are sampled again from the seed.
        settings = f"{self.num_programs} {self.program_length} {self._settings()}"
        return settings if self._is_as_built_in else None

    @built_in
    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Sample]:
        self._shortest = self._shortest or self._sample_programs()
        for examples, program in self._shortest.items():
            splits = {0: DatasetSplit.EVAL, 1: DatasetSplit.TEST}
            if splits.get(zlib.crc32(examples.encode()) % 20, DatasetSplit.TRAIN) == dataset_split:
                words = re.findall(r"\w+|\S", str(program))
                yield {"inputs": examples, "targets": " ".join(words)}

    def _sample_programs(self) -> dict[str, Program]:
        shortest: dict[str, Program] = {}
        grown = (Program.grow(self.program_length) for _ in range(self.num_programs))
        for program in sorted(dict.fromkeys(grown), key=lambda each: len(each.statements)):
            try:
                shortest.setdefault(behaviour(program, LISTS), program)
            except ProgramError:  # Its numbers overflow the interpreter's limit.
                continue
        return shortest

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        numbers = map(str, range(-UNDEFINED, UNDEFINED + 1))
        return {
            "inputs": TokenTextEncoder(None, vocab_list=[*numbers, "[", "]", "->", ";"]),
            "targets": TokenTextEncoder(None, vocab_list=[*WORDS, *"=(,);"]),
        }

    def eval_metrics(self) -> list[str]:
        return ["accuracy", "exact_match", "program_accuracy"]


def behaviour(program: Program, lists: Any) -> str:
    """Each list and its result, whose numbers are clipped to 100 either way."""
    return " ; ".join(f"{_text(xs)} -> {_text(program.evaluate([xs]))}" for xs in lists)


def explains(program: str, examples: str) -> bool:
    """Whether that text is a program, and gives the results of these examples."""
    found = re.findall(r"\[([-\d ]*)\] ->", examples)
    lists = [[int(number) for number in numbers.split()] for numbers in found]
    try:
        return bool(lists) and examples.endswith(behaviour(Program.parse(program), lists))
    except ProgramError:
        return False


def _text(value: Value) -> str:
    if isinstance(value, list):
        return " ".join(["[", *map(_text, value), "]"])
    return str(min(max(value, -UNDEFINED), UNDEFINED))
