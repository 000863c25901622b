"""How time and memory grow with the corpus, the model, and the lengths of inputs and outputs."""

import argparse
import functools
import tempfile
from pathlib import Path

import data
import decoding
import training
from commands import t2t, timed
from contest import contest, table

from t2t_lite.data_generators.sources.lines import read_lines

LANGUAGES = {"inputs": "en", "targets": "de"}
SENTENCES_PER_DOCUMENT = 60


def rewritten(folder: Path, change: object) -> Path:
    """A data directory of Multi30k's training lines after `change`."""
    files = {}
    for side, language in LANGUAGES.items():
        lines = change(list(read_lines(data.multi30k(f"train.{language}"))))
        files[f"train_{side}"] = data.write(folder / side, lines)
    t2t("datagen", data_dir=folder / "data", approx_vocab_size=training.PIECES, **files)
    return folder / "data"


def documents(lines: list[str]) -> list[str]:
    starts = range(0, len(lines), SENTENCES_PER_DOCUMENT)
    return [" ".join(lines[start : start + SENTENCES_PER_DOCUMENT]) for start in starts]


def corpus_and_model(folder: Path, rounds: int) -> None:
    once, tenfold = (rewritten(folder / str(n), lambda lines, n=n: lines * n) for n in (1, 10))
    entrants = {
        "29,000 pairs": lambda: training.ours(once, steps=40),
        "290,000 pairs": lambda: training.ours(tenfold, steps=40),
        "29,000 pairs, `transformer_base` size": lambda: training.ours(once, training.BASE, 8),
    }
    contest("Training", "Target tokens/s", entrants, rounds)


def long_inputs(folder: Path, rounds: int) -> None:
    changes = {"max_length": 2048, "batch_size": 8192}
    run = functools.partial(training.ours, rewritten(folder, documents), steps=8, changes=changes)
    entrants = {"Kept": run, "Recomputed": lambda: run(recompute_activations=True)}
    contest("Activations, on documents of 900 tokens", "Target tokens/s", entrants, rounds)


def long_outputs(folder: Path, rounds: int) -> None:
    lengths = [25, 250] * rounds
    seconds = timed("long_outputs.py", decoding.import_t5(folder), *lengths).reported()["seconds"]
    rows = [
        {"Tokens": str(length), "Seconds": f"{s:.2f}", "ms a step": f"{1000 * s / length:.0f}"}
        for length, s in zip(lengths, seconds, strict=True)
    ]
    table("t5-small, 16 lines, beam 4", rows)


def main() -> None:
    parts = {part.__name__: part for part in (corpus_and_model, long_inputs, long_outputs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=1)
    given = parser.parse_args()
    for part in given.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder), given.rounds)


if __name__ == "__main__":
    main()
