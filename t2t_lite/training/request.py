"""What the user has asked to have trained."""

import dataclasses

from t2t_lite.store.atomic import StrPath

__all__: list[str] = []


@dataclasses.dataclass(frozen=True)
class Request:
    """The fields are flags. None leaves a choice to the directories, or to us."""

    problem: str | None
    model: str | None
    hparams_set: str | None
    hparams: str
    random_seed: int | None
    warm_start_from: StrPath | None
