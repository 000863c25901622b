"""`--clean`: chooses the filters that suit a corpus, from a sample of its pairs."""

import logging
from collections.abc import Sequence

import numpy as np

from t2t_lite.data_generators.encoders import layouts
from t2t_lite.data_generators.records import similarity
from t2t_lite.store.manifest import Json

_MAX_TRANSLATION_OVERLAP = 0.6  # Above this, a target is an edit of its input.
_MIN_SENTENCE_BYTES = 30  # The median. Shorter strings, such as `OK`, often stay as they are.
_MIN_LENGTH_CORRELATION = 0.5
_LENGTH_RATIO = 3.0

_log = logging.getLogger(__name__)


def suitable_filters(inputs: Sequence[str], targets: Sequence[str]) -> Json:
    """The filters to turn on, as settings of a text problem.

    A corpus of words gets none. There a copy is right, a repeat says which answer is the commoner,
    and a short word may have a long pronunciation.
    """
    if not inputs or layouts.are_words(inputs, targets):
        return {}
    filters: Json = {"drop_duplicates": True}
    characters, sizes = (
        np.array([[len(x) + 1 for x in map(form, side)] for side in (inputs, targets)])
        for form in (str, lambda text: text.encode(errors="replace"))
    )
    if copies_are_faults(inputs, targets):
        filters["drop_copies"] = True
    # The length of a summary or an answer says little about that of its input.
    if _rank_correlation(*characters) >= _MIN_LENGTH_CORRELATION:
        # Either unit alone misleads: Chinese has few characters, and Hindi has many bytes.
        imbalance = min(abs(np.median(np.log(x[0] / x[1]))) for x in (characters, sizes))
        filters["max_length_ratio"] = float(round(_LENGTH_RATIO * np.exp(imbalance)))
    return filters


def copies_are_faults(inputs: Sequence[str], targets: Sequence[str]) -> bool:
    """They are in a translation of sentences, and not in corrections or short strings."""
    if np.median([len(x.encode(errors="replace")) + 1 for x in inputs]) < _MIN_SENTENCE_BYTES:
        return False
    return similarity.overlap(inputs, targets) < _MAX_TRANSLATION_OVERLAP


def describe(filters: Json) -> str:
    """The filters as flags."""
    flags = (f"--{name}" + f"={value:g}" * (value is not True) for name, value in filters.items())
    return " ".join(flags) or "no filter"


def log_suggestion(filters: Json, facts: Json) -> None:
    """Says what these filters would drop, given the statistics of the training split."""
    counts = dict(facts.get("suspects", {}))
    if "drop_duplicates" in filters and facts.get("duplicates"):
        counts["duplicate"] = facts["duplicates"]
    if counts:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in sorted(counts.items()))
        _log.info("--clean (%s) would drop training pairs: %s.", describe(filters), reasons)


def _rank_correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Spearman's, which the faulty pairs themselves hardly move. 0 if a side is constant."""
    ranks = [np.searchsorted(np.sort(side), side) for side in (x, y)]
    return float(np.corrcoef(ranks).min()) if all(map(np.any, ranks)) else 0.0
