"""Libraries that only some features need, imported when those are used."""

import importlib
from typing import Any

from t2t_lite.errors import UserError

__all__: list[str] = []


def imported(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error that says how to install the extra which brings it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        command = f'pip install "t2t-lite[{extra}]"'
        library = module.partition(".")[0]
        raise UserError(f"{purpose} needs {library}. Install it: {command}") from None
