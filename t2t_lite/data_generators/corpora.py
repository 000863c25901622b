"""The problem behind several corpora of a user's own."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from t2t_lite import registry
from t2t_lite.data_generators.mixture import MixtureProblem, Task
from t2t_lite.data_generators.own_data import Reading, pieces_for
from t2t_lite.data_generators.sources.pairs import PairSource
from t2t_lite.data_generators.text_files import TextFiles
from t2t_lite.data_generators.text_problems import VocabType
from t2t_lite.errors import UserError

__all__ = ["Corpora", "Corpus"]


@dataclasses.dataclass(frozen=True)
class Corpus:
    """One part of `Corpora`.

    Attributes:
        train, dev, test: Its files, as `TextFiles` takes them.
        weight: Its share of the training examples. The default is its size.
        tag: A word before each of its inputs, and its name. Without one it is named for its file.
        is_reversed: Whether to exchange its sides.
    """

    train: PairSource
    dev: PairSource | None = None
    test: PairSource | None = None
    _: dataclasses.KW_ONLY
    weight: float | None = None
    tag: str = ""
    is_reversed: bool = False


@registry.register_problem
class Corpora(MixtureProblem):
    """A mixture of a user's texts. Each holds out a dev set, unless any has dev files."""

    vocab_type = VocabType.SENTENCEPIECE
    oov_token = "<UNK>"
    augmentation = "none"

    def __init__(
        self, corpora: Sequence[Corpus] = (), temperature: float = 1.0, **suffixes: bool
    ) -> None:
        super().__init__(**suffixes)
        self.temperature = temperature
        self._given: list[Task] = []
        for corpus in corpora:
            if corpus.is_reversed and not corpus.train.has_inputs:
                raise UserError("Targets alone cannot be reversed. Drop --corpus_directions.")
            splits, reading = (corpus.train, corpus.dev, corpus.test), Reading(targets_type="text")
            files = TextFiles(*splits, reading, was_reversed=corpus.is_reversed)
            files._holds_out = not any(each.dev for each in corpora)
            name = corpus.tag or Path(corpus.train.paths[0]).name
            name += f".{len(self._given) + 1}" * any(name == task.name for task in self._given)
            self._given.append(Task(files, corpus.weight, corpus.tag and f"{corpus.tag} ", name))

    @property
    def tasks(self) -> Sequence[Task]:  # type: ignore[override]
        if not self._given:
            raise UserError(
                f"{self.name} needs data. Give t2t-datagen several files, as in --train_file=A,B."
            )
        return self._given

    @property
    def approx_vocab_size(self) -> int:  # type: ignore[override]
        problems: list[Any] = [task.problem for task in self._tasks]
        size = pieces_for(sum(problem._text_bytes for problem in problems))
        return 2**15 if self.vocab_type == VocabType.TOKEN else size
