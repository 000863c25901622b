"""Scores a system's lines against references, and tests whether it differs from another system."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sacrebleu.significance import PairedTest

from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.metrics import text
from t2t_lite.metrics.bleu import ReferenceSets, as_reference_sets

__all__ = ["Score", "score_lines"]

METRICS = (*text.SACREBLEU_METRICS, *text.OVERLAP_METRICS)


class Score(NamedTuple):
    """One metric of a system.

    Attributes:
        value: A percentage.
        signature: sacreBLEU's signature, which lists its settings, to quote beside BLEU or chrF.
        baseline: The other system's value.
        p_value: For BLEU and chrF, how likely so large a difference is between equal systems, by
            sacreBLEU's paired bootstrap with 1,000 samples.
    """

    value: float
    signature: str | None = None
    baseline: float | None = None
    p_value: float | None = None


def score_lines(
    outputs: Sequence[str],
    references: Sequence[str] | ReferenceSets,
    metrics: Sequence[str] = text.SACREBLEU_METRICS,
    *,
    baseline: Sequence[str] | None = None,
    tokenize: str | None = None,
) -> dict[str, Score]:
    """Scores a system's outputs against references.

    Args:
        outputs: The lines to score.
        references: One reference for each output, or several such lists, as sacreBLEU takes them.
        metrics: Any of `bleu`, `chrf`, `wer`, `cer`, `rouge_1`, `rouge_2` and `rouge_l`.
        baseline: Another system's outputs, to score too and to test against.
        tokenize: BLEU's tokenizer: `13a`, `intl`, `zh`, `char` or `none`. By default it is chosen
            by the script of the references.
    """
    systems = [outputs] if baseline is None else [outputs, baseline]
    sets = as_reference_sets(references)
    if not sets[0] or any(len(lines) != len(sets[0]) for lines in (*systems, *sets)):
        raise UserError(f"There are {len(sets[0]):,} references. Give one output for each.")
    text.check_tokenizer(tokenize)
    scores = {}
    for name in metrics:
        if name not in METRICS:
            raise UnknownNameError("metric", name, METRICS)
        if name in text.SACREBLEU_METRICS:
            scores[name] = _sacrebleu_score(text.sacrebleu_metric(name, sets, tokenize), systems)
        else:
            value, *other = (text.OVERLAP_METRICS[name](lines, sets) for lines in systems)
            scores[name] = Score(value, None, *other)
    return scores


def _sacrebleu_score(metric: Any, systems: list[Sequence[str]]) -> Score:
    """Scores the first system, and runs the paired bootstrap test against a second, if given."""
    value, *other = (metric.corpus_score(lines, None).score for lines in systems)
    signature = str(metric.get_signature())
    if not other:
        return Score(value, signature)
    if value == other[0]:  # The bootstrap would find no larger difference, and call that rare.
        return Score(value, signature, value, 1.0)
    named = [("baseline", systems[1]), ("system", systems[0])]
    results: dict[str, Any] = PairedTest(named, {"metric": metric}, None, "bs")()[1]
    [(_, result)] = (found for key, found in results.items() if key != "System")
    return Score(value, signature, other[0], result.p_value)
