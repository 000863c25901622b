"""The problem behind a user's own files."""

import dataclasses
import functools
import hashlib
import logging
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from t2t_lite import registry
from t2t_lite.data_generators.account import Account, Dropped, summary
from t2t_lite.data_generators.pairs import Pair, PairSource, ParallelFiles
from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.tables import TableFile
from t2t_lite.data_generators.text_problems import Sample, Text2TextProblem, VocabType
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams

__all__ = ["ParallelFiles", "TableFile", "TextFiles"]

_PAIRS_PER_SHARD = 100_000
_MOST_HELD_OUT = 1000
_PAIRS_PER_HELD_OUT = 20

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class _Survey:
    """What one reading of a split's files found."""

    pairs: int
    text_bytes: int
    digest: str


@registry.register_problem
class TextFiles(Text2TextProblem):
    """Pairs of texts from files, each split a `ParallelFiles` or a `TableFile`.

    Without `dev`, one pair in twenty is held out of `train`, up to a thousand.
    """

    is_generate_per_split = True
    vocab_type = VocabType.SENTENCEPIECE
    oov_token = "<UNK>"

    def __init__(
        self,
        train: PairSource | None = None,
        dev: PairSource | None = None,
        test: PairSource | None = None,
        **suffixes: bool,
    ) -> None:
        super().__init__(**suffixes)
        sources = {DatasetSplit.TRAIN: train, DatasetSplit.EVAL: dev, DatasetSplit.TEST: test}
        self._sources = {split: source for split, source in sources.items() if source}

    @functools.cached_property
    def _surveys(self) -> dict[str, _Survey]:
        if DatasetSplit.TRAIN not in self._sources:
            raise UserError(
                f"{self.name} needs files. Give t2t-datagen --train_inputs and --train_targets, "
                "or --train_file."
            )
        return {split: _survey(source) for split, source in self._sources.items()}

    @functools.cached_property
    def _held_out(self) -> set[int]:
        """The places, among the usable training pairs, of those that serve as the dev set."""
        pairs = self._surveys[DatasetSplit.TRAIN].pairs
        if DatasetSplit.EVAL in self._sources:
            return set()
        count = min(_MOST_HELD_OUT, pairs // _PAIRS_PER_HELD_OUT)
        if not count:
            _log.warning("%d pairs are too few to hold out a dev set. Give dev files.", pairs)
        return set(random.sample(range(pairs), count))

    @property
    def approx_vocab_size(self) -> int:  # type: ignore[override]
        """Grows with the root of the corpus: about 4,000 pieces for 4 MB, and 32,768 at most."""
        if self.vocab_type == VocabType.TOKEN:
            return 2**15
        size = 2 * math.sqrt(self._surveys[DatasetSplit.TRAIN].text_bytes)
        return min(max(512, 512 * round(size / 512)), 2**15)

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:  # type: ignore[override]
        pairs = {split: survey.pairs for split, survey in self._surveys.items()}
        if self._held_out:
            pairs[DatasetSplit.EVAL] = len(self._held_out)
        return [{"split": s, "shards": math.ceil(n / _PAIRS_PER_SHARD)} for s, n in pairs.items()]

    def fingerprint(self, data_dir: str, tmp_dir: str) -> str:
        for cached in ("_surveys", "_held_out"):  # The files may have changed since.
            self.__dict__.pop(cached, None)
        return hashlib.sha256(f"{self._surveys} {self._settings()}".encode()).hexdigest()

    def _pairs(self, split: str) -> Iterator[Pair | Dropped]:
        if not self._held_out or split == DatasetSplit.TEST:
            yield from self._sources[split]
            return
        place = -1
        for item in self._sources[DatasetSplit.TRAIN]:
            place += isinstance(item, Pair)
            is_dev = isinstance(item, Pair) and place in self._held_out
            if is_dev == (split == DatasetSplit.EVAL):
                yield item

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[Sample | Dropped]:
        for item in self._pairs(dataset_split):
            yield item if isinstance(item, Dropped) else item._asdict()

    def _encode(self, sample: Sample, encoders: Any) -> Sample | Dropped:
        line = sample.pop("line")
        example = super()._encode(sample, encoders)
        return Dropped(example.reason, line) if isinstance(example, Dropped) else example

    def hparams(self, defaults: ProblemHParams, model_hparams: HParams | None) -> None:
        super().hparams(defaults, model_hparams)
        defaults.loss_multiplier = 1.0


def _survey(source: PairSource) -> _Survey:
    """Reads the files through once, so that their faults come out before anything is written."""
    for path in map(Path, source.paths):
        if path.exists() and not path.is_file() and not path.is_dir():
            raise UserError(f"{path} is a pipe, and datagen reads it several times. Give a file.")
    account, digest, text_bytes = Account(), hashlib.sha256(), 0
    for line, inputs, targets in account.keep(source):
        text = f"{inputs}\0{targets}".encode()
        text_bytes += len(text)
        digest.update(b"%d %d %d %s" % (line, len(inputs), len(text), text))
    if not account.kept:
        raise UserError(
            f"There is no usable pair in {' and '.join(map(str, source.paths))}: "
            f"{summary(account.to_json())}. Check that the files hold text on both sides."
        )
    digest.update(repr(sorted(account.dropped.items())).encode())
    return _Survey(account.kept, text_bytes, digest.hexdigest())
