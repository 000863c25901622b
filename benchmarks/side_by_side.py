"""Runs t2t-lite and its peers in turn, on the same data and sizes. `make bench` installs them."""

import argparse
import functools
import tempfile
from pathlib import Path

import data
import decoding
import training
from commands import PEERS, measure, program, timed
from contest import Result, contest, spread, table

from t2t_lite import machine

PARTS = ["training", "t5", "t2t", "subwords", "start"]


def compare_subwords(folder: Path, rounds: int) -> None:
    corpus = data.multi30k("train.en"), data.multi30k("train.de")
    hashes = {}

    def run(task: str, package: str) -> Result:
        peer = "original" if package == "tensor2tensor" else None
        measured = timed("subwords.py", task, package, folder / package, *corpus, peer=peer)
        speed, hashes[package] = measured.reported().values()
        verdict = "the same bytes" if hashes[package] == hashes["tensor2tensor"] else "OTHER BYTES"
        return Result(speed, measured.gigabytes, remark=verdict * (package == "t2t_lite"))

    names = {"Tensor2Tensor": "tensor2tensor", "t2t-lite": "t2t_lite"}
    for task, title in {"learn": "Learning subwords", "encode": "Encoding"}.items():
        packages = names | {"SentencePiece": "sentencepiece"}
        entrants = {name: functools.partial(run, task, p) for name, p in packages.items()}
        contest(title, "Lines/s", entrants, rounds)


def time_starts(rounds: int) -> None:
    text = data.multi30k("test_2016_flickr.de")
    commands = {
        "`t2t-trainer --help`": ["t2t-trainer", "--help"],
        "`t2t-trainer --registry_help`": ["t2t-trainer", "--registry_help"],
        "A mistyped flag": ["t2t-trainer", "--train_step=1"],
        "`t2t-bleu` on 1,000 lines": ["t2t-bleu", f"--translation={text}", f"--reference={text}"],
    }
    rows = []
    for title, (name, *flags) in commands.items():
        command, is_sound = [program(name), *flags], "mistyped" not in title
        seconds = [measure(command, must_succeed=is_sound).seconds for _ in range(rounds)]
        rows.append({"": title, "Seconds": spread(seconds)})
    table("Starting", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()

    has_bfloat16 = bool({"amx_bf16", "avx512_bf16"} & machine.processor_flags())
    precisions = ["float32", *["bfloat16"] * has_bfloat16]
    if len(precisions) == 1:
        print("bfloat16 is not measured: this processor has no instructions for it.")
    runs = {
        "training": lambda folder: training.compare(folder, given.rounds, precisions),
        "t5": lambda folder: decoding.compare_t5(folder, given.rounds, precisions),
        "t2t": lambda folder: decoding.compare_t2t(folder, given.rounds),
        "subwords": lambda folder: compare_subwords(folder, given.rounds),
        "start": lambda folder: time_starts(given.rounds),
    }
    for part in given.parts:
        if part in ("t2t", "subwords") and not (PEERS / "original" / "stamp").exists():
            print(f"\n{part} is not measured: the original needs `make bench PYTHON37=PATH`.")
            continue
        with tempfile.TemporaryDirectory() as folder:
            runs[part](Path(folder))


if __name__ == "__main__":
    main()
