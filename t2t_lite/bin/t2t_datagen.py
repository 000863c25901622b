"""Turns raw text into a data directory: a vocabulary, shards, and an account of every line.

t2t-datagen --data_dir=DIR --train_inputs=FILE --train_targets=FILE
t2t-datagen --data_dir=DIR --train_file=TABLE [--inputs_column=NAME --targets_column=NAME]
t2t-datagen --data_dir=DIR --problem=NAME [--t2t_usr_dir=DIR]
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from t2t_lite import registry
from t2t_lite.bin.command import Command
from t2t_lite.data_generators import datagen
from t2t_lite.data_generators.overrides import Overrides
from t2t_lite.data_generators.pairs import PairSource
from t2t_lite.data_generators.problem import Problem
from t2t_lite.data_generators.text_files import ParallelFiles, TableFile, TextFiles
from t2t_lite.data_generators.text_problems import VOCAB_TYPES
from t2t_lite.errors import UserError

__all__: list[str] = []

_SPLITS = {"train": "training", "eval": "dev", "test": "test"}
_COLUMN_FLAGS = ["inputs_column", "targets_column"]

command = Command("t2t-datagen", __doc__)
command.text("data_dir", "Where to write.", required=True)
for _split, _use in _SPLITS.items():
    command.text(f"{_split}_inputs", f"The {_use} inputs, one to a line.")
    command.text(f"{_split}_targets", f"The {_use} targets, line for line.")
    command.text(f"{_split}_file", f"Or the {_use} pairs as TSV, CSV or JSON Lines.")
command.text("inputs_column", "A table's column of inputs, by name or by number from 1.")
command.text("targets_column", "Its column of targets.")
command.text("encoding", "Of files that are not UTF-8.", "utf-8")
command.text("problem", "A registered problem, in place of files.")
command.text("t2t_usr_dir", "A package or .py file that registers your problem.")
command.text("tmp_dir", "Where a problem keeps its raw files.")
command.choice("vocab_type", "Files default to sentencepiece.", VOCAB_TYPES, None)
command.integer("approx_vocab_size", "For files, the default grows with the corpus.")
command.text("vocab_from", "A model directory whose vocabulary is used in place of a new one.")
command.integer("add_pieces", "How many of the characters that it cannot spell to add to it.")
command.text("source_language", "With a multilingual model's vocabulary, the inputs' language.")
command.text("target_language", "And the targets'.")
command.text("inputs_prefix", "Text to put before each input. The model will remember it.")
command.integer("max_length", "Drops pairs with more tokens than this on either side.")
command.integer("random_seed", "For shuffling and the held-out set.", datagen.DEFAULT_SEED, 0)


def main(flags: Any) -> None:
    options = ["tmp_dir", *(field.name for field in dataclasses.fields(Overrides))]
    datagen.generate(
        _problem(flags),
        flags.data_dir,
        random_seed=flags.random_seed,
        **{name: flags[name].value for name in options},
    )


def _problem(flags: Any) -> Problem:
    if flags.problem not in (None, TextFiles.name):
        files = [f"{split}_{part}" for split in _SPLITS for part in ("inputs", "targets", "file")]
        command.refuse([*files, *_COLUMN_FLAGS, "encoding"], "with --problem")
        return registry.problem(flags.problem)
    train, dev, test = (_source(flags, split) for split in _SPLITS)
    if train is None:
        raise UserError(
            "Give --train_inputs and --train_targets, or --train_file, or --problem. The problems "
            f"are: {', '.join(registry.list_problems())}."
        )
    if not command.given(*(f"{split}_file" for split in _SPLITS)):
        command.refuse(_COLUMN_FLAGS, "without --train_file")
    return TextFiles(train, dev, test)


def _source(flags: Any, split: str) -> PairSource | None:
    sides = [f"{split}_inputs", f"{split}_targets"]
    if table := flags[f"{split}_file"].value:
        command.refuse(sides, f"beside --{split}_file")
        return TableFile(table, flags.inputs_column, flags.targets_column, flags.encoding)
    if not command.given(*sides):
        return None
    command.require(*sides)
    return ParallelFiles(flags[sides[0]].value, flags[sides[1]].value, flags.encoding)


def run(arguments: Sequence[str] | None = None) -> None:
    command.run(main, arguments)


if __name__ == "__main__":
    run()
