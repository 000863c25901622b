"""Shims for T2T's modules, and placeholders for the names that t2t-lite does not support."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NoReturn

from t2t_lite.errors import UserError

GUIDE = "docs/from-t2t.md"


class ShimModule(ModuleType):
    """A module with the given names, which calls `fallback` for any other attribute."""

    def __init__(self, name: str, names: Mapping[str, Any], fallback: Callable[[str], Any]) -> None:
        super().__init__(name)
        vars(self).update(names, _fallback=fallback)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__version__", "__all__"):
            raise AttributeError(name)  # Python's own probes.
        return self._fallback(name)


class Unsupported(type):
    """The metaclass of a placeholder, which may be imported and subclassed but not used.

    So a package with a TF1 model beside its problems still gives its problems.
    """

    reason: str

    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UserError(cls.reason)

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UserError(cls.reason)


def unsupported(name: str, reason: str) -> Unsupported:
    return Unsupported(name.rpartition(".")[2], (), {"reason": reason})


def tf1_reason(subject: str) -> str:
    return (
        f"{subject} is TensorFlow 1 model code, which cannot run in t2t-lite. Port the model as "
        f"{GUIDE} shows."
    )
