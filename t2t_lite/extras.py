"""Optional dependencies, imported on first use."""

import importlib
from typing import Any

from t2t_lite.errors import UserError


def require(module: str, extra: str, purpose: str) -> Any:
    """Imports a module. If it is missing, the error says how to install its extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        command = f'pip install "t2t-lite[{extra}]"'
        library = module.partition(".")[0]
        raise UserError(f"{purpose} needs {library}. Install it: {command}") from None
