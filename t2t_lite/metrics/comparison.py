"""Scores a system's lines against references, and tests whether it differs from another system."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sacrebleu.significance import PairedTest

from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.metrics.text import TEXT_METRICS, Decoded, of_sacrebleu

__all__ = ["Score", "score_lines"]

METRICS = ("bleu", "chrf", "wer", "rouge_1", "rouge_2", "rouge_l")
SIGNED = METRICS[:2]
#: Those of sacreBLEU that need no download and no other library.
TOKENIZERS = ("13a", "intl", "zh", "char", "none")


class Score(NamedTuple):
    """One metric of a system.

    Attributes:
        value: A percentage.
        signature: sacreBLEU's account of its settings, to quote beside BLEU or chrF.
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
    references: Sequence[str],
    metrics: Sequence[str] = SIGNED,
    *,
    baseline: Sequence[str] | None = None,
    tokenize: str = "13a",
) -> dict[str, Score]:
    """Any of `bleu`, `chrf`, `wer`, `rouge_1`, `rouge_2` and `rouge_l`. `tokenize` is BLEU's."""
    systems = [outputs] if baseline is None else [outputs, baseline]
    if not references or any(len(lines) != len(references) for lines in systems):
        raise UserError(f"There are {len(references):,} references. Give one output for each.")
    if tokenize not in TOKENIZERS:
        raise UnknownNameError("tokenizer", tokenize, TOKENIZERS)
    scores = {}
    for name in metrics:
        if name not in METRICS:
            raise UnknownNameError("metric", name, METRICS)
        if name in SIGNED:
            scores[name] = _signed(name, tokenize, systems, references)
        else:
            value, *other = (TEXT_METRICS[name](Decoded((), x, references)) for x in systems)
            scores[name] = Score(value, None, *other)
    return scores


def _signed(name: str, tokenize: str, systems: list, references: Sequence[str]) -> Score:
    metric = of_sacrebleu(name, tokenize)
    value, *other = (metric.corpus_score(lines, [references]).score for lines in systems)
    signature = str(metric.get_signature())
    if not other:
        return Score(value, signature)
    if value == other[0]:  # The bootstrap would find no larger difference, and call that rare.
        return Score(value, signature, value, 1.0)
    named = [("baseline", systems[1]), ("system", systems[0])]
    results: dict[str, Any] = PairedTest(named, {name: metric}, [references], "bs")()[1]
    [(_, result)] = (found for key, found in results.items() if key != "System")
    return Score(value, signature, other[0], result.p_value)
