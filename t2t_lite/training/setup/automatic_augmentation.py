"""Chooses a text model's augmentation by the corpus facts. See `docs/real-text.md`."""

from t2t_lite.data_generators.problem_hparams import ProblemHParams, shares_ids
from t2t_lite.data_generators.text_encoder import TokenTextEncoder
from t2t_lite.training.setup import copying

_FOR_REAL_TEXT = "sentinels", "injection", "typos"
_EVER_CHOSEN = *copying.OPS, *_FOR_REAL_TEXT, "tagged_copies"
_MIN_UNTRANSLATED_SHARE = 0.02


def choose(
    model: str, problem: ProblemHParams, pairs: int, uses_xla: bool, reasons: list[str]
) -> list[str]:
    """Sentinels and noise change an example's length, so XLA would compile for ever more shapes."""
    ops = copying.choose_augmentation(model, problem, pairs, reasons)
    has_words = any(isinstance(x, TokenTextEncoder) for x in problem.vocabulary.values())
    if not problem.corpus.get("keeps_spans") or has_words or uses_xla:
        return ops
    learns_to_copy = bool(ops)  # For want of pairs. Untranslated ones then serve it too.
    ops += _FOR_REAL_TEXT
    reasons.append("augmentation: real text has placeholders, new names and typos")
    share = problem.corpus.get("untranslated", 0)
    if share >= _MIN_UNTRANSLATED_SHARE and shares_ids(problem) and not learns_to_copy:
        ops.append("tagged_copies")  # After the others, which would drop the tag.
        reasons.append(f"augmentation: {share:.0%} of the pairs are untranslated phrases")
    return ops


def inherit(augmentation: str, suitable: list[str]) -> str:
    """Of the ops that were chosen for an earlier corpus, keeps those that suit a warm start's."""
    chosen = dict.fromkeys(_EVER_CHOSEN, "") | {op.partition(":")[0]: op for op in suitable}
    kept = (chosen.get(op.partition(":")[0], op) for op in augmentation.split("+"))
    return "+".join(filter(None, kept))
