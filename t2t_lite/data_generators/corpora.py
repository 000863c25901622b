"""The problem behind several corpora of a user's own."""

from collections.abc import Sequence
from typing import Any

from t2t_lite import registry
from t2t_lite.data_generators.mixture import MixtureProblem, Task
from t2t_lite.data_generators.own_data import pieces_for
from t2t_lite.data_generators.text_problems import VocabType
from t2t_lite.errors import UserError

__all__ = ["Corpora"]


@registry.register_problem
class Corpora(MixtureProblem):
    """A mixture whose tasks are each a `TextFiles`. The data directory remembers them."""

    vocab_type = VocabType.SENTENCEPIECE
    oov_token = "<UNK>"
    augmentation = "none"
    _given: Sequence[Task]

    def __init__(
        self, tasks: Sequence[Task] = (), temperature: float = 1.0, **suffixes: bool
    ) -> None:
        super().__init__(**suffixes)
        self._given, self.temperature = tasks, temperature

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
