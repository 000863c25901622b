"""Formats a command line, quoted for the user's shell."""

import os
import shlex
import subprocess
from collections.abc import Mapping

from t2t_lite.store import remote


def command_line(binary: str, flags: Mapping[str, object]) -> str:
    """Joins a binary and its flags. Flags without a value are left out."""
    given = (f"--{name}={x}" for name, x in flags.items() if x not in (None, ""))
    words = [binary, *map(remote.restore_urls, given)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
