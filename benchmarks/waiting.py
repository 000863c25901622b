"""Times whole commands where users wait, beside the first release or CTranslate2's own tools.

It first trains its models, which takes 40 minutes, and keeps them in `--folder`. The part `t5`
needs `make peers`, and those with pronunciations need `T2T_LITE_REFERENCE_DIR`.
"""

import argparse
import functools
import json
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import data
import psutil
import sacrebleu
import server
from commands import PEERS, Measured, command_line, t2t, timed
from contest import Result, contest, table
from waiting_models import T5_PREFIX, Models

from t2t_lite.data_generators.sources.lines import read_lines

VERSIONS = {"The first release": "release", "Now": None}
# The shapes that the trainer chooses for Multi30k, and the first release for words.
BOTH = "ffn_gated=true,ffn_activation=silu,consistency=0,num_encoder_layers=2,num_decoder_layers=2"
MULTI30K = f"{BOTH},hidden_size=96,filter_size=176,num_heads=3,batch_size=4096"
NARROW = f"{BOTH},hidden_size=64,filter_size=128,num_heads=2,batch_size=1024"


def decode(model: Path, inputs: Path, peer: str | None = None, **flags: object) -> Measured:
    files = {"decode_from_file": inputs, "decode_to_file": model.parent / "outputs"}
    return t2t("decoder", peer, output_dir=model, **files, **flags)


def compare_on_multi30k(title: str, runs: dict[str, Callable], models: Models, rounds: int) -> None:
    """Each run decodes the test set. Its outputs are compared with those of the second run."""
    references, outputs = [list(read_lines(data.multi30k("test_2016_flickr.de")))], {}

    def result(name: str) -> Result:
        run = runs[name](data.multi30k("test_2016_flickr.en"))
        own = outputs[name] = list(read_lines(models.folder / "outputs"))
        same = sum(map(str.__eq__, own, outputs.get([*runs][1], [])))
        bleu = sacrebleu.corpus_bleu(own, references).score
        remark = f"{run.seconds:.1f} s, {bleu:.1f} BLEU, {same:,} as in the second row"
        return Result(len(own) / run.seconds, run.gigabytes, remark=remark)

    for run in runs.values():  # A first run converts the model.
        run(data.write(models.folder / "line", ["A dog runs."]))
    contest(title, "Lines/s", {name: functools.partial(result, name) for name in runs}, rounds)


def line(models: Models, rounds: int) -> None:
    def run(model: Path, text: str, peer: str | None) -> Result:
        measured = decode(model, data.write(models.folder / "line", [text]), peer)
        return Result(1 / measured.seconds, measured.gigabytes, remark=f"{measured.seconds:.2f} s")

    for make, text in {models.multi30k: "A dog runs on the beach.", models.words: "appel"}.items():
        runs = {name: functools.partial(run, make(x), text, x) for name, x in VERSIONS.items()}
        contest(f"One line, {make.__name__}", "Commands/s", runs, rounds)


def file(models: Models, rounds: int) -> None:
    ours = functools.partial(decode, models.multi30k(None))
    runs = {
        "The first release": functools.partial(decode, models.multi30k("release"), peer="release"),
        "`--engine=tensorflow`": functools.partial(ours, engine="tensorflow"),
        "The default": ours,
        "`--quantization=int8`": functools.partial(ours, quantization="int8"),
    }
    compare_on_multi30k("1,000 lines, beam 4", runs, models, rounds)


def t5(models: Models, rounds: int) -> None:
    def plain(inputs: Path) -> Measured:
        paths = models.t5_by_its_own_converter(), inputs, models.folder / "outputs"
        return timed("plain_t5.py", *paths, peer="current")

    ours = functools.partial(decode, models.t5(), quantization="int8", inputs_prefix=T5_PREFIX)
    runs = {
        "A plain script": plain,
        "`--quantization=int8`": ours,
        "With `--shortlist`": functools.partial(ours, shortlist=models.t5_data()),
    }
    compare_on_multi30k("t5-small, beam 4", runs, models, rounds)


def student(models: Models, rounds: int) -> None:
    pair = {"The teacher": models.teacher(), "The student": models.student()}
    runs = {name: functools.partial(decode, x, quantization="int8") for name, x in pair.items()}
    compare_on_multi30k("Distillation, in int8", runs, models, rounds)
    many = data.write(models.folder / "many", list(read_lines(data.multi30k("train.en")))[:5000])

    def result(name: str) -> Result:
        run = runs[name](many)
        return Result(5000 / run.seconds, run.gigabytes)

    contest("On 5,000 lines", "Lines/s", {x: functools.partial(result, x) for x in runs}, 1)


def training(models: Models, rounds: int) -> None:
    """Both versions train on the first release's data, so that their tokens are the same."""
    sentences, words = models.multi30k_data("release"), models.words_data("release")

    def train(peer: str | None, **flags: object) -> tuple[Measured, list[dict]]:
        with tempfile.TemporaryDirectory() as model:
            measured = t2t("trainer", peer, output_dir=model, **flags)
            return measured, list(map(json.loads, read_lines(Path(model, "metrics.jsonl"))))

    def speed(data_dir: Path, hparams: str, steps: int, peer: str | None) -> Result:
        flags = {"train_steps": steps, "log_step_count_steps": steps // 3, "schedule": "train"}
        run, (_, *logs) = train(peer, data_dir=data_dir, hparams=hparams, **flags)
        return Result(statistics.mean(x["target_tokens_per_second"] for x in logs), run.gigabytes)

    def start(schedule: str, peer: str | None) -> Result:
        run, _ = train(peer, data_dir=sentences, hparams=MULTI30K, train_steps=1, schedule=schedule)
        return Result(1 / run.seconds, run.gigabytes, remark=f"{run.seconds:.1f} s")

    workloads = {
        ("Multi30k", "Target tokens/s"): (speed, sentences, MULTI30K, 300),
        ("Width 64 on words", "Target tokens/s"): (speed, words, NARROW, 600),
        ("A command of one step", "Commands/s"): (start, "train"),
        ("The same with its evaluation", "Commands/s"): (start, "continuous_train_and_eval"),
    }
    for (title, unit), workload in workloads.items():
        runs = {name: functools.partial(*workload, peer) for name, peer in VERSIONS.items()}
        contest(title, unit, runs, rounds)


def serving(models: Models, rounds: int) -> None:
    async def load(clients: server.Clients) -> Result:
        await clients.in_turn(32, 3)
        row = await clients.row("", clients.in_turn(32, 10))
        memory = float(row["GB afterwards"] or "nan")
        return Result(clients.speed, memory, remark=f"{row['Wrong']} wrong")

    runs = {
        name: functools.partial(server.under_load, models.multi30k(peer), load, peer)
        for name, peer in VERSIONS.items()
    }
    contest("The server, with 32 clients", "Answers/s", runs, rounds)


def memory(models: Models, _: int) -> None:
    """Each line is the start of three sentences, and from 1 to 50 words long."""
    sentences, draw = list(read_lines(data.multi30k("train.en"))), random.Random(0)
    texts = (" ".join(draw.sample(sentences, 3)).split() for _ in range(100_000))
    lines = [" ".join(words[: draw.randint(1, 50)]) for words in texts]
    flags = {"output_dir": models.multi30k(None), "decode_hparams": "beam_size=1"}
    inputs, rows, started = data.write(models.folder / "many", lines), [], time.monotonic()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command_line("decoder", decode_from_file=inputs, **flags), **pipes
    ) as run:
        for done, _ in enumerate(run.stdout, 1):
            if done in (10_000, 30_000, 60_000, 98_000):
                gigabytes = psutil.Process(run.pid).memory_info().rss / 1e9
                seconds = f"{time.monotonic() - started:.0f}"
                rows.append({"Lines": f"{done:,}", "Seconds": seconds, "GB": f"{gigabytes:.3f}"})
    table("Memory", rows)


def main() -> None:
    parts = {x.__name__: x for x in (line, file, t5, student, training, serving, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=PEERS / "waiting")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for name in given.parts:
        parts[name](Models(given.folder), given.rounds)


if __name__ == "__main__":
    main()
