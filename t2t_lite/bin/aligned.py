"""Two files of a flag each, whose lines answer one another."""

from t2t_lite.data_generators.sources.plain_text import joined_lines
from t2t_lite.errors import UserError

__all__: list[str] = []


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
    return found[:count], wanted[:count]
