"""Chooses a model that copies, and its augmentation, by the corpus facts. See `docs/words.md`."""

from t2t_lite.data_generators.encoders.symbol_encoder import SymbolEncoder
from t2t_lite.data_generators.problem_hparams import ProblemHParams, shares_ids, written_ids
from t2t_lite.data_generators.text_encoder import TokenTextEncoder

MODELS = "edit_transducer", "pointer_generator"
OPS = "hallucination", "copy_examples"

# Unrelated sides have a monotonicity of 0.5, and long affixes bring an inflection's near that.
_MIN_MONOTONICITY, _MIN_MONOTONICITY_OF_EDITS = 0.55, 0.47
_MAX_OUTPUT_SYMBOLS = 400  # Each cell of the transducer's lattice has two logits for each.
_MIN_OVERLAP = 0.15
# With more pairs than these, a Transformer learns to copy without a pointer, and a pointer learns
# without copy examples.
_MAX_PAIRS_FOR_A_POINTER, _MAX_PAIRS_FOR_COPY_EXAMPLES = 5000, 500
# Made-up stems hide the real ones' vowels and stress, which a large corpus has enough pairs to
# teach. A few remain, so that an unseen character is still copied.
_HALLUCINATED_PER_EPOCH, _MIN_HALLUCINATION, _MAX_HALLUCINATION = 200, 0.02, 0.2


def suitable_model(problem: ProblemHParams, pairs: int) -> tuple[str, str] | None:
    """The name of a model that suits the corpus better than the Transformer, and the reason."""
    if _suits_transducer(problem):
        return "edit_transducer", (
            "the pairs are words, and the targets follow the order of the inputs "
            f"(monotonicity {problem.corpus['monotonicity']:.2f})"
        )
    if pairs <= _MAX_PAIRS_FOR_A_POINTER and _copies(problem) and not problem.tasks:
        return "pointer_generator", f"there are only {pairs:,} pairs, and {_describe(problem)}"
    return None


def choose_augmentation(
    model: str, problem: ProblemHParams, pairs: int, reasons: list[str]
) -> list[str]:
    """The augmentations that make more examples by copying."""
    if not _copies(problem):
        return []
    if model == "edit_transducer" and isinstance(problem.vocabulary["inputs"], SymbolEncoder):
        reasons.append(f"augmentation: {_describe(problem)}")
        share = min(max(_HALLUCINATED_PER_EPOCH / pairs, _MIN_HALLUCINATION), _MAX_HALLUCINATION)
        return [f"hallucination:{share:.2g}"]
    if model == "pointer_generator" and pairs <= _MAX_PAIRS_FOR_COPY_EXAMPLES:
        reasons.append("augmentation: so few pairs do not teach a model to copy")
        return ["copy_examples:0.3"]
    return []


def _suits_transducer(problem: ProblemHParams) -> bool:
    if not problem.corpus.get("words"):
        return False
    are_edits = _copies(problem) or getattr(problem.vocabulary["inputs"], "tag_ids", None)
    least = _MIN_MONOTONICITY_OF_EDITS if are_edits else _MIN_MONOTONICITY
    return (
        problem.corpus["monotonicity"] >= least
        and isinstance(problem.vocabulary["targets"], SymbolEncoder | TokenTextEncoder)
        and len(written_ids(problem)) <= _MAX_OUTPUT_SYMBOLS
    )


def _copies(problem: ProblemHParams) -> bool:
    return problem.corpus.get("overlap", 0) >= _MIN_OVERLAP and shares_ids(problem)


def _describe(problem: ProblemHParams) -> str:
    return f"the sides overlap by {problem.corpus['overlap']:.0%}"
