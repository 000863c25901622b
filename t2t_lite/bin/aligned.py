"""Reads line-aligned files: outputs or inputs, and their references."""

import logging
import unicodedata
from collections.abc import Sequence

from t2t_lite.data_generators.sources.plain_text import joined_lines
from t2t_lite.errors import UserError

_log = logging.getLogger(__name__)


def read_aligned(paths: Sequence[str], references: Sequence[str], encoding: str) -> list[list[str]]:
    """Reads each file's lines, `paths` first. Only blank lines at the end may lack a partner."""
    files = {p: [x.strip() for x in joined_lines(p, encoding)] for p in (*paths, *references)}
    shortest = min(files, key=lambda path: len(files[path]))
    count = len(files[shortest])
    for path, lines in files.items():
        if any(lines[count:]):
            raise UserError(
                f"{shortest} has {count:,} lines and {path} has {len(lines):,}. "
                "Give each line its partner."
            )
    for path in references:
        if not any(files[path]):
            raise UserError(f"{path} has no text to score against. Check the path.")
    decomposed = [p for p, x in files.items() if not unicodedata.is_normalized("NFC", "\n".join(x))]
    if 0 < len(decomposed) < len(files):
        _log.warning(
            "Only %s stores accents apart from their letters, so such words do not match. "
            "Save all files in Unicode's form NFC.",
            " and ".join(decomposed),
        )
    return [files[path][:count] for path in (*paths, *references)]
