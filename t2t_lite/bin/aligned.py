"""Two files of a flag each, whose lines answer one another."""

import logging
import unicodedata

from t2t_lite.data_generators.sources.plain_text import joined_lines
from t2t_lite.errors import UserError

__all__: list[str] = []

_log = logging.getLogger(__name__)


def read_aligned(path: str, reference: str, encoding: str) -> tuple[list[str], list[str]]:
    """The lines of both files, which must be as many. Blank ones at the end shift nothing."""
    found, wanted = ([x.strip() for x in joined_lines(p, encoding)] for p in (path, reference))
    count = min(len(found), len(wanted))
    if any(found[count:] + wanted[count:]):
        raise UserError(
            f"{path} has {len(found):,} lines and {reference} has {len(wanted):,}. "
            "Give each line its partner."
        )
    if not any(wanted):
        raise UserError(f"{reference} has no text to score against. Check the path.")
    if len({unicodedata.is_normalized("NFC", "\n".join(x)) for x in (found, wanted)}) > 1:
        _log.warning(
            "One of %s and %s stores accents apart from their letters, so such words do not match. "
            "Save both in Unicode's form NFC.",
            *(path, reference),
        )
    return found[:count], wanted[:count]
