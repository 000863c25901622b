"""BLEU after some minutes on Multi30k's English to French, on which no setting was chosen.

ours:  no settings, on all 29,000 pairs. Each budget is a run of its own.
small: the same on the first 2,000 pairs.
peers: Eole and Joey NMT, on all pairs in our pieces. One run each, scored at two times.
table: what has been measured so far, and its plot.

It wants an idle machine. What `--folder` has already is not measured again.
"""

import argparse
import collections
import json
import tempfile
from pathlib import Path

import data
import sacrebleu
from commands import PEERS, t2t
from contest import table
from peer_recipes import RECIPES

from t2t_lite.data_generators.sentencepiece_encoder import SentencePieceEncoder
from t2t_lite.data_generators.sources.lines import read_lines

STEMS = {"train": "train", "val": "val", "test": "test_2016_flickr"}
OURS, SMALL = "t2t-lite", "t2t-lite, on 2,000 pairs"
PEER_MINUTES = 5, 15


class Scores:
    """By system and minutes, kept in a file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.known = json.loads(path.read_text()) if path.exists() else {}

    def lacks(self, system: str, minutes: float) -> bool:
        return f"{minutes:g}" not in self.known.get(system, {})

    def add(self, system: str, minutes: float, outputs: list[str]) -> None:
        bleu = sacrebleu.corpus_bleu(outputs, [lines("test", "fr")]).score
        print(f"{system}, {minutes:g} minutes: {bleu:.1f}", flush=True)
        self.known.setdefault(system, {})[f"{minutes:g}"] = bleu
        self._path.write_text(json.dumps(self.known, indent=2))


def lines(split: str, language: str) -> list[str]:
    return list(read_lines(data.multi30k(f"{STEMS[split]}.{language}")))


def generated(folder: Path, pairs: int | None = None) -> Path:
    files = {}
    for side, language in {"inputs": "en", "targets": "fr"}.items():
        files[f"train_{side}"] = data.write(folder / language, lines("train", language)[:pairs])
        files[f"eval_{side}"] = data.multi30k(f"val.{language}")
    t2t("datagen", data_dir=folder / "data", **files)
    return folder / "data"


def ours(scores: Scores, system: str, minutes: float, pairs: int | None, folder: Path) -> None:
    model, test = folder / "model", data.multi30k(f"{STEMS['test']}.en")
    run = t2t("trainer", data_dir=generated(folder, pairs), output_dir=model, train_minutes=minutes)
    print(
        *(x for x in run.output.splitlines() if x.startswith("Chose") or " on dev" in x), sep="\n"
    )
    print(f"{run.seconds:.0f} s, {run.gigabytes:.2f} GB")
    t2t("decoder", output_dir=model, decode_from_file=test, decode_to_file=folder / "output")
    scores.add(system, minutes, list(read_lines(folder / "output")))


def peer(scores: Scores, system: str, budgets: list[float], folder: Path) -> None:
    encoder = SentencePieceEncoder(next(generated(folder).glob("vocab.*")))
    counts = collections.Counter()
    for split in STEMS:
        for side, language in {"src": "en", "trg": "fr"}.items():
            rows = [[f"p{i}" for i in encoder.encode(x)] for x in lines(split, language)]
            counts.update(piece for row in rows for piece in row if split == "train")
            data.write(folder / f"{split}.{side}", list(map(" ".join, rows)))
    data.write(folder / "pieces", [f"{piece}\t{n}" for piece, n in counts.most_common()])
    saved = RECIPES[system].train(folder, max(budgets))
    for minutes in budgets:
        latest = max((x for x in saved if saved[x] <= minutes), key=saved.get, default=None)
        if latest is None:
            print(f"{system} had saved nothing after {minutes:g} minutes.")
            continue
        print(f"{latest.name} was saved after {saved[latest]:.2f} minutes.")
        rows = (line.split() for line in RECIPES[system].translate(folder, latest))
        ids = ([int(piece[1:]) for piece in row if piece in counts] for row in rows)
        scores.add(system, minutes, list(map(encoder.decode, ids)))


def report(scores: Scores, folder: Path) -> None:
    import matplotlib.pyplot as plt

    budgets = sorted({minutes for each in scores.known.values() for minutes in each}, key=float)
    rows = [
        {"Minutes": system} | {x: f"{each[x]:.1f}" if x in each else "" for x in budgets}
        for system, each in scores.known.items()
    ]
    table("BLEU", rows)
    figure, axes = plt.subplots(figsize=(6.4, 4))
    for system, each in scores.known.items():
        if system != SMALL:
            axes.plot(
                *zip(*sorted((float(x), y) for x, y in each.items()), strict=True),
                "o-",
                label=system,
            )
    axes.set(xlabel="minutes on two cores", ylabel="BLEU", xscale="log", ylim=(0, None))
    axes.set_xticks(list(map(float, budgets)), budgets)
    axes.minorticks_off()
    axes.legend()
    figure.tight_layout()
    figure.savefig(folder / "time-to-quality.png", dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["ours", "small", "peers", "table"])
    parser.add_argument("--minutes", nargs="+", type=float)
    parser.add_argument("--peers", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--folder", type=Path, default=PEERS / "time-to-quality")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    scores = Scores(given.folder / "scores.json")
    if given.part == "peers":
        budgets = given.minutes or PEER_MINUTES
        for system in (x for x in given.peers if scores.lacks(x, max(budgets))):
            with tempfile.TemporaryDirectory() as folder:
                peer(scores, system, budgets, Path(folder))
    elif given.part != "table":
        system, pairs = (OURS, None) if given.part == "ours" else (SMALL, 2000)
        for minutes in (x for x in given.minutes or (1, 5, 30) if scores.lacks(system, x)):
            with tempfile.TemporaryDirectory() as folder:
                ours(scores, system, minutes, pairs, Path(folder))
    report(scores, given.folder)


if __name__ == "__main__":
    main()
