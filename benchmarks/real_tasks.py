"""Small real tasks through the binaries, with no settings, beside the published results.

Name tasks (g2p, inflection-medium, inflection-high, spelling, americasnlp, autshumato, cmudict,
multi30k) or single sets (g2p/kor). The data sets are not downloaded: `docs/real-tasks.md` says
where each is from, and how to lay them out under `T2T_LITE_REFERENCE_DIR`.

It wants an idle machine. What `--folder` has already is not measured again.
"""

import argparse
import collections
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import data
import sacrebleu
from commands import t2t
from contest import table

from t2t_lite.data_generators.sources.lines import read_lines

Pairs = list[tuple[str, str]]


def words_right(pairs: Pairs, outputs: list[str]) -> float:
    return 100 * statistics.mean(x == y for x, (_, y) in zip(outputs, pairs, strict=True))


def word_error(pairs: Pairs, outputs: list[str]) -> float:
    """Each distinct word counts once, and any of its pronunciations is right."""
    right = {given for (given, wanted), x in zip(pairs, outputs, strict=True) if x == wanted}
    return 100 - 100 * len(right) / len(dict(pairs))


def chrf(pairs: Pairs, outputs: list[str]) -> float:
    kept = [(x, wanted) for x, (_, wanted) in zip(outputs, pairs, strict=True) if wanted]
    return sacrebleu.corpus_chrf([x for x, _ in kept], [[y for _, y in kept]]).score


def bleu(pairs: Pairs, outputs: list[str]) -> float:
    """With the tokenizer that is closest to Tensor2Tensor's."""
    return sacrebleu.corpus_bleu(outputs, [[y for _, y in pairs]], tokenize="intl").score


def lines(name: str) -> list[str]:
    path = data.reference(f"data/{name}.gz")
    if not (path and path.exists()):
        sys.exit(f"Set T2T_LITE_REFERENCE_DIR to the folder that has data/{name}.gz.")
    return [line.strip() for line in read_lines(path)]


def rows(name: str, inputs: tuple[int, ...] = (0,), targets: int = 1) -> Pairs:
    cells = (line.split("\t") for line in lines(name))
    return [(" ".join(row[i] for i in inputs), row[targets]) for row in cells]


def parallel(stem: str, source: str, target: str) -> Pairs:
    return list(zip(lines(f"{stem}.{source}"), lines(f"{stem}.{target}"), strict=True))


def inflection(size: str) -> Callable[[str, str], Pairs]:
    def read(language: str, split: str) -> Pairs:
        part = f"train-{size}" if split == "train" else split
        return rows(f"inflection-2017/{language}.{part}.tsv", (0, 2), 1)

    return read


def multi30k(language: str, split: str) -> Pairs:
    stem = {"dev": "val", "test": "test_2016_flickr"}.get(split, split)
    return parallel(f"multi30k/raw/{stem}", "en", language)


class Task(NamedTuple):
    """`published` has each set's results by the `systems`. `held_out` is scored, and never seen."""

    minutes: float
    score: Callable[[Pairs, list[str]], float]
    read: Callable[[str, str], Pairs]
    systems: tuple[str, ...]
    published: dict[str, tuple[float, ...]]
    held_out: str = "test"
    has_dev: bool = True


TASKS = {
    "g2p": Task(
        3,
        word_error,
        lambda language, split: rows(f"g2p-2020/{language}.{split}.tsv"),
        ("LSTM", "Transformer", "Winner"),
        {
            "bul": (31.11, 34.00, 22.22),
            "dut": (16.44, 15.78, 13.56),
            "fre": (6.22, 6.89, 6.89),
            "geo": (26.44, 28.00, 24.89),
            "hun": (5.33, 5.33, 5.11),
            "kor": (46.89, 43.78, 26.22),
            "vie": (4.67, 7.56, 1.56),
        },
    ),
    "inflection-medium": Task(
        3,
        words_right,
        inflection("medium"),
        ("Rules", "RNN", "Winner"),
        {
            "arabic": (42.1, 73.6, 79.3),
            "finnish": (43.7, 67.2, 75.5),
            "german": (72.1, 74.6, 79.1),
            "navajo": (33.5, 40.5, 50.8),
        },
    ),
    "inflection-high": Task(
        5,
        words_right,
        inflection("high"),
        ("Rules", "RNN"),
        {
            "arabic": (50.7, 90.4),
            "finnish": (78.2, 93.8),
            "german": (82.4, 89.7),
            "navajo": (37.8, 83.1),
        },
    ),
    "spelling": Task(
        3,
        words_right,
        lambda corpus, split: rows(f"histnorm/{corpus}.{split}.tsv"),
        ("Best published",),
        {"german-ridges": (88.22,), "icelandic": (87.31,)},
    ),
    "americasnlp": Task(
        3,
        chrf,
        lambda language, split: parallel(f"americasnlp-2021/es-{language}/{split}", "es", language),
        ("Baseline",),
        {"aym": (18.8,), "hch": (12.6,), "shp": (13.9,)},
        held_out="dev",
        has_dev=False,
    ),
    "autshumato": Task(
        15,
        bleu,
        lambda language, split: parallel(f"autshumato/en-{language}/{split}", "en", language),
        ("Tensor2Tensor",),
        {"af": (34.81,)},
    ),
    "cmudict": Task(
        60,
        word_error,
        lambda _, split: rows(f"cmudict/pronasyl/g014b2b.{split}"),
        ("Tensor2Tensor",),
        {"en": (20.6,)},
        has_dev=False,
    ),
    "multi30k": Task(5, bleu, multi30k, (), {"de": ()}),
}


def look_up(training: Pairs, inputs: list[str]) -> list[str]:
    """The commonest training target of each input. An unseen input is copied."""
    answers = collections.defaultdict(collections.Counter)
    for given, wanted in training:
        answers[given][wanted] += 1
    return [answers[x].most_common(1)[0][0] if x in answers else x for x in inputs]


def run(task: Task, name: str, seed: int, given: argparse.Namespace, folder: Path) -> dict:
    """Our score, and those of copying and of looking up."""
    splits = {"train": task.read(name, "train")[: given.pairs]}
    if task.has_dev and not (given.on_dev or given.pairs):
        splits["eval"] = task.read(name, "dev")
    scored = task.read(name, "dev" if given.on_dev else task.held_out)[: given.lines]
    inputs, outputs = [x for x, _ in scored], folder / "outputs"
    if not (result := folder / "result.json").exists():
        files = {
            f"{split}_{side}": data.write(folder / f"{split}.{side}", [x[i] for x in pairs])
            for split, pairs in splits.items()
            for i, side in enumerate(("inputs", "targets"))
        }
        directories = {"data_dir": folder / "data", "output_dir": folder / "model"}
        said = t2t("datagen", data_dir=folder / "data", **files).output
        flags = {"train_minutes": given.minutes or task.minutes, "random_seed": seed}
        said += t2t("trainer", **directories, **flags).output
        source = data.write(folder / "inputs", inputs)
        decoded = t2t(
            "decoder", output_dir=folder / "model", decode_from_file=source, decode_to_file=outputs
        )
        data.write(folder / "log", [said + decoded.output])
        systems = {
            "Ours": list(read_lines(outputs)),
            "Copying": inputs,
            "Lookup": look_up(splits["train"], inputs),
        }
        result.write_text(json.dumps({key: task.score(scored, x) for key, x in systems.items()}))
    return json.loads(result.read_text())


def measure(selection: str, given: argparse.Namespace, root: Path) -> None:
    title, _, only = selection.partition("/")
    task, by_set = TASKS[title], {}
    variant = "".join(
        f"-{key}={x}" for key in ("pairs", "minutes", "on_dev", "lines") if (x := vars(given)[key])
    )
    for name in only.split(",") if only else task.published:
        row = by_set[name] = {}
        for seed in given.seeds:
            found = run(task, name, seed, given, root / f"{title}-{name}{variant}-seed={seed}")
            row[f"Ours, seed {seed}"] = found.pop("Ours")
            print(f"{title}/{name}, seed {seed}: {row[f'Ours, seed {seed}']:.1f}", flush=True)
        row |= found
        if not variant:  # Otherwise the published results are of another task.
            row |= zip(task.systems, task.published[name], strict=True)
    if len(by_set) > 1:
        by_set["Mean"] = {key: statistics.mean(x[key] for x in by_set.values()) for key in row}
    shown = [
        {"": name} | {key: f"{x:.1f}" for key, x in row.items()} for name, row in by_set.items()
    ]
    table(f"{title}: {task.score.__name__.replace('_', ' ')}", shown)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", metavar="TASK[/SET,...]")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--minutes", type=float, help="In place of each task's own.")
    parser.add_argument("--pairs", type=int, help="Trains on only so many, without a dev set.")
    parser.add_argument("--on_dev", action="store_true", help="Scores the dev set, for tuning.")
    parser.add_argument("--lines", type=int, help="Scores only the first so many.")
    parser.add_argument("--folder", type=Path, help="Where to keep the models, logs and outputs.")
    given = parser.parse_args()
    for title in {x.partition("/")[0] for x in given.tasks} - TASKS.keys():
        parser.error(f"There is no task {title}. Choose from {', '.join(TASKS)}.")
    with tempfile.TemporaryDirectory() as folder:
        for selection in given.tasks:
            measure(selection, given, given.folder or Path(folder))


if __name__ == "__main__":
    main()
