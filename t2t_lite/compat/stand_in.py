"""What takes the place of a module, or of a name that t2t-lite lacks."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NoReturn

from t2t_lite.errors import UserError

__all__: list[str] = []

GUIDE = "docs/from-t2t.md"


class StandIn(ModuleType):
    """A module that has these names, and asks `other` for any other."""

    def __init__(self, name: str, names: Mapping[str, Any], other: Callable[[str], Any]) -> None:
        super().__init__(name)
        vars(self).update(names, _other=other)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__version__", "__all__"):
            raise AttributeError(name)  # Python's own probes.
        return self._other(name)


class Lacking(type):
    """The type of a name that may be imported and subclassed, but not used.

    So a package with a TF1 model beside its problems still gives its problems.
    """

    reason: str

    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UserError(cls.reason)

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UserError(cls.reason)


def lacking(name: str, reason: str) -> Lacking:
    return Lacking(name.rpartition(".")[2], (), {"reason": reason})


def tf1_reason(subject: str) -> str:
    return (
        f"{subject} is TensorFlow 1 model code, which cannot run in t2t-lite. Port the model as "
        f"{GUIDE} shows."
    )
