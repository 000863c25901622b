"""Scores a file of translations with Tensor2Tensor's BLEU, or with the metrics that are named.

t2t-bleu --translation=FILE --reference=FILE
t2t-bleu --translation=FILE --reference=FILE --metrics=bleu,chrf,wer [--baseline=FILE]
"""

from collections.abc import Sequence
from typing import Any

from t2t_lite.bin.aligned import read_aligned
from t2t_lite.bin.command import Command, listed
from t2t_lite.metrics import bleu, comparison, scripts

__all__: list[str] = []

command = Command("t2t-bleu", __doc__)
command.text("translation", "The output to score, one line for each reference.", required=True)
command.text("reference", "The right translations.", required=True)
command.choice("bleu_variant", "Which scores to print.", ["uncased", "cased", "both"], "both")
command.text("metrics", f"In place of those, any of {', '.join(comparison.METRICS)}.", "")
command.text("baseline", "Another system's output, to test against in sacreBLEU and chrF.")
command.choice("tokenize", "That of sacreBLEU; zh for Chinese.", scripts.TOKENIZERS, None)
command.text("encoding", "Of files that are not UTF-8.", "utf-8")


def main(flags: Any) -> None:
    lines = read_aligned(flags.translation, flags.reference, flags.encoding)
    if command.given("metrics", "baseline", "tokenize"):
        _compare(flags, *lines)
        return
    for variant in ("uncased", "cased"):
        if flags.bleu_variant in (variant, "both"):
            print(f"BLEU_{variant} = {bleu.corpus_bleu(*lines, cased=variant == 'cased'):6.2f}")


def _compare(flags: Any, outputs: list[str], references: list[str]) -> None:
    names, others = listed(flags.metrics) or comparison.SIGNED, None
    command.refuse(["bleu_variant"], "beyond Tensor2Tensor's BLEU")
    if "bleu" not in names:
        command.refuse(["tokenize"], "without the metric bleu")
    if flags.baseline:
        others = read_aligned(flags.baseline, flags.reference, flags.encoding)[0]
        others = [*others, *[""] * len(outputs)][: len(outputs)]  # They may end in blank lines.
    scores = comparison.score_lines(
        outputs, references, names, baseline=others, tokenize=flags.tokenize
    )
    for name, score in scores.items():
        against = "" if score.baseline is None else f"  baseline = {score.baseline:.2f}"
        chance = "" if score.p_value is None else f"  p = {score.p_value:.4f}"
        print(f"{name} = {score.value:.2f}{against}{chance}  {score.signature or ''}".rstrip())


def run(arguments: Sequence[str] | None = None) -> None:
    command.run(main, arguments)


if __name__ == "__main__":
    run()
