"""Random access to the examples of one split."""

from collections.abc import Callable, Iterable

import numpy as np

from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.records import reading, record_index, tfrecord
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.records.tfrecord import Example
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams


class Examples:
    """The examples of a split, read from disk by index. Only the index is in memory.

    Attributes:
        lengths: `[N, 2]`, the lengths of each example's inputs and targets, before any truncation.
        tasks: `[N]`, each example's task in a mixture; all 0 otherwise.
        problem: The description of their features.
    """

    def __init__(
        self, data: StoredData, split: str, problem_hparams: ProblemHParams, hparams: HParams
    ) -> None:
        self._shards = data.shards(split)
        index = self._index = data.index(split)
        self.problem, encoders = problem_hparams, problem_hparams.vocabulary
        self._read = reading.example_reader(data.problem, split, hparams, encoders)
        self._codecs = reading.array_codecs(encoders)
        self._features = {name: problem_hparams.feature(name) for name in problem_hparams.modality}
        info = data.problem.problem_info
        if info.changes_records:
            examples = (self._read(c) for shard in self._shards for _, c in tfrecord.scan(shard))
            lengths = ((len(e.get("inputs", ())), len(e["targets"])) for e in examples)
            self.lengths = np.fromiter(lengths, np.dtype((np.int32, 2)))
        else:
            stored = dict(zip(("inputs", "targets"), index.lengths.T, strict=True))
            sides = info.reorient(stored)
            sides |= {name: codec.count_steps(sides[name]) for name, codec in self._codecs.items()}
            self.lengths = np.stack([sides["inputs"], sides["targets"]], axis=1)
        self.tasks = index.tasks if len(index.tasks) else np.broadcast_to(np.int16(0), len(self))

    def __len__(self) -> int:
        return len(self.lengths)

    def read(
        self, indices: Iterable[int], augment: Callable[[int, Example], Example] | None = None
    ) -> list[Example]:
        """The examples at these indices, in that order, with the features that the model takes.

        `augment` gets each example and its position in `indices`, and returns it changed.
        """
        examples = self._validate(record_index.read(self._shards, self._index, indices, self._read))
        if augment:
            examples = [augment(number, example) for number, example in enumerate(examples)]
        return [reading.resize(e, self._codecs) for e in examples] if self._codecs else examples

    def _validate(self, examples: list[Example]) -> list[Example]:
        """Refuses ids outside the vocabulary, which a GPU would look up without an error."""
        if any("targets_segmentation" in example for example in examples):
            raise UserError(
                f"The records beside {self._shards[0]} were packed by Tensor2Tensor. Here the "
                "trainer packs: run t2t-datagen into a new --data_dir."
            )
        for name, feature in self._features.items():
            if not all(len(example.get(name, ())) for example in examples):
                raise UserError(
                    f"A record beside {self._shards[0]} has no {name}. Check the --problem."
                )
            if name in self._codecs or not feature.vocab_size or not examples:
                continue
            ids = np.concatenate([example[name] for example in examples])
            if not 0 <= ids.min() <= ids.max() < feature.vocab_size:
                raise UserError(
                    f"The records beside {self._shards[0]} have {name} from {ids.min()} to "
                    f"{ids.max()}, but the vocabulary has {feature.vocab_size} ids. Run "
                    "t2t-datagen again."
                )
        return [{name: example[name] for name in self._features} for example in examples]
