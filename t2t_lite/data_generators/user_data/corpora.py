"""The problem behind several corpora, as in `--train_file=A,B`."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from t2t_lite import registry
from t2t_lite.data_generators.mixture import MixtureProblem, Task
from t2t_lite.data_generators.sources import tables
from t2t_lite.data_generators.sources.pairs import PairSource, parts_of
from t2t_lite.data_generators.text_problems import VocabType
from t2t_lite.data_generators.user_data.base import (
    MAX_VOCAB_SIZE,
    Reading,
    default_vocab_size,
    default_vocab_type,
)
from t2t_lite.data_generators.user_data.text_files import TextFiles
from t2t_lite.errors import UserError


@dataclasses.dataclass(frozen=True)
class Corpus:
    """One corpus of a `Corpora` mixture.

    Attributes:
        train, dev, test: Its files, as `TextFiles` takes them.
        weight: Its sampling weight. The default is its size.
        tag: A word put before each of its inputs, which is also its task's name. Without a tag,
            the task is named after its file.
        is_reversed: Whether to swap its inputs and targets.
    """

    train: PairSource
    dev: PairSource | None = None
    test: PairSource | None = None
    _: dataclasses.KW_ONLY
    weight: float | None = None
    tag: str = ""
    is_reversed: bool = False


class _CorpusProblem(TextFiles):
    """One corpus as a task, which holds out a dev set only if no corpus has dev files.

    Pairs that a model has written are held out only where there are no real ones.
    """

    name = TextFiles.name

    def __init__(self, corpus: Corpus, corpora: Sequence[Corpus]) -> None:
        splits = corpus.train, corpus.dev, corpus.test
        super().__init__(*splits, Reading(targets_type="text"), was_reversed=corpus.is_reversed)
        has_real_pairs = not all(map(_is_synthetic, corpora))
        if any(each.dev for each in corpora) or (has_real_pairs and _is_synthetic(corpus)):
            self._hold_out_by = None
        elif all(each.is_reversed for each in corpora if each.train == corpus.train):
            self._hold_out_by = "targets"  # A corpus used both ways holds out the same pairs.
        # The model cannot tell these corpora apart. The last of them checks their directions.
        alike = [x for x in corpora if (x.tag, x.is_reversed) == (corpus.tag, corpus.is_reversed)]
        self._same_task = [each.train for each in alike] if corpus is alike[-1] else []

    def fingerprint(self, data_dir: str, tmp_dir: str) -> str | None:
        tables.check_directions(self._same_task, " To train both directions, give --corpus_tags.")
        return super().fingerprint(data_dir, tmp_dir)

    @property
    def sample(self) -> tuple[list[str], list[str]]:
        return self._sample_pairs("", "")

    @property
    def has_words(self) -> bool:
        return self._has_words

    @property
    def byte_lengths(self) -> collections.Counter[int]:
        return self._byte_lengths


def _is_synthetic(corpus: Corpus) -> bool:
    return all(getattr(part, "is_synthetic", False) for part in parts_of(corpus.train))


@registry.register_problem
class Corpora(MixtureProblem):
    """A mixture of a user's text corpora. Each holds out a dev set, unless any has dev files."""

    oov_token = "<UNK>"
    augmentation = "none"
    _suggests_filters = True

    def __init__(
        self, corpora: Sequence[Corpus] = (), temperature: float = 1.0, **suffixes: bool
    ) -> None:
        super().__init__(**suffixes)
        self.temperature = temperature
        self._given: list[Task] = []
        for corpus in corpora:
            if corpus.is_reversed and not corpus.train.has_inputs:
                raise UserError("Targets alone cannot be reversed. Drop --corpus_directions.")
            name = corpus.tag or Path(corpus.train.paths[0]).name
            name += f".{len(self._given) + 1}" * any(name == task.name for task in self._given)
            prefix = corpus.tag and f"{corpus.tag} "
            self._given.append(Task(_CorpusProblem(corpus, corpora), corpus.weight, prefix, name))

    @property
    def tasks(self) -> Sequence[Task]:  # type: ignore[override]
        if not self._given:
            raise UserError(
                f"{self.name} needs data. Give t2t-datagen several files, as in --train_file=A,B."
            )
        return self._given

    def _sample_pairs(self, data_dir: str, tmp_dir: str) -> tuple[list[str], list[str]]:
        samples = [task.problem.sample for task in self._tasks]
        return [x for xs, _ in samples for x in xs], [y for _, ys in samples for y in ys]

    @property
    def vocab_type(self) -> str:  # type: ignore[override]
        problems: list[Any] = [task.problem for task in self._tasks] if self._given else []
        return default_vocab_type(self._datagen_config, lambda: all(x.has_words for x in problems))

    @property
    def approx_vocab_size(self) -> int:  # type: ignore[override]
        problems: list[Any] = [task.problem for task in self._tasks]
        size = default_vocab_size(sum((x.byte_lengths for x in problems), collections.Counter()))
        return MAX_VOCAB_SIZE if self.vocab_type == VocabType.TOKEN else size
