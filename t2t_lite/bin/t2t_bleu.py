"""Scores a file of translations with Tensor2Tensor's BLEU.

t2t-bleu --translation=FILE --reference=FILE
"""

from collections.abc import Sequence
from typing import Any

from t2t_lite.bin.command import Command
from t2t_lite.metrics import bleu

__all__: list[str] = []

command = Command("t2t-bleu", __doc__)
command.text("translation", "The output to score, one line for each reference.", required=True)
command.text("reference", "The right translations.", required=True)
command.choice("bleu_variant", "Which scores to print.", ["uncased", "cased", "both"], "both")
command.text("encoding", "Of files that are not UTF-8.", "utf-8")


def main(flags: Any) -> None:
    lines = bleu.read_aligned(flags.translation, flags.reference, flags.encoding)
    for variant in ("uncased", "cased"):
        if flags.bleu_variant in (variant, "both"):
            print(f"BLEU_{variant} = {bleu.corpus_bleu(*lines, cased=variant == 'cased'):6.2f}")


def run(arguments: Sequence[str] | None = None) -> None:
    command.run(main, arguments)


if __name__ == "__main__":
    run()
