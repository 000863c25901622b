"""Random access to the examples of one split."""

from collections.abc import Iterable

import numpy as np

from t2t_lite.data_generators import reading, records
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.records import Example
from t2t_lite.data_generators.stored_data import StoredData
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams

__all__: list[str] = []


class Examples:
    """The examples of a split, read from disk by their place. Only the index is in memory.

    Attributes:
        lengths: `[N, 2]`, the lengths of each example's inputs and targets, before any truncation.
    """

    def __init__(
        self, data: StoredData, split: str, problem_hparams: ProblemHParams, hparams: HParams
    ) -> None:
        self._shards = data.shards(split)
        self._index = data.index(split)
        self._read = reading.example_reader(data.problem, split, hparams)
        self._vocab_size = {f: problem_hparams.vocab_size.get(f) for f in problem_hparams.modality}
        if data.problem.overrides("preprocess_example", "example_reading_spec"):
            examples = (self._read(c) for shard in self._shards for _, c in records.scan(shard))
            lengths = ((len(e.get("inputs", ())), len(e["targets"])) for e in examples)
            self.lengths = np.fromiter(lengths, np.dtype((np.int32, 2)))
        else:
            stored = dict(zip(("inputs", "targets"), self._index.lengths.T, strict=True))
            sides = data.problem.redirect(stored)
            self.lengths = np.stack([sides["inputs"], sides["targets"]], axis=1)

    def __len__(self) -> int:
        return len(self.lengths)

    def read(self, places: Iterable[int]) -> list[Example]:
        """The examples at these places, in that order, with the features that the model takes."""
        wanted = np.fromiter(places, np.int64)
        shard_of = np.searchsorted(self._index.ends, wanted, side="right")
        found = {}
        for shard in np.unique(shard_of):
            with self._shards[shard].open("rb") as file:
                for place in wanted[shard_of == shard].tolist():
                    file.seek(self._index.offsets[place])
                    found[place] = self._read(records.read_record(file) or b"")
        return self._checked([found[place] for place in wanted.tolist()])

    def _checked(self, examples: list[Example]) -> list[Example]:
        """Refuses what a GPU would look up in silence: ids outside the vocabulary."""
        for feature, size in self._vocab_size.items():
            if not all(len(example.get(feature, ())) for example in examples):
                raise UserError(
                    f"A record beside {self._shards[0]} has no {feature}. Check the --problem."
                )
            ids = np.concatenate([example[feature] for example in examples] or [np.zeros(1)])
            if size and not 0 <= ids.min() <= ids.max() < size:
                raise UserError(
                    f"The records beside {self._shards[0]} have {feature} from {ids.min()} to "
                    f"{ids.max()}, but the vocabulary has {size} ids. Run t2t-datagen again."
                )
        return [{feature: example[feature] for feature in self._vocab_size} for example in examples]
