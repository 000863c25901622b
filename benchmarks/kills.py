"""Kills each command that writes, at random, and checks that the same command finishes the job.

A kill comes at a random time after the first write, or as soon as a half-written file is seen. The
command is started and killed again until it gets through, or for four times at most. Its result is
then compared with that of an unbroken run.
"""

import argparse
import contextlib
import json
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import data
import safetensors.numpy
from commands import measure, program, t2t
from contest import table

SMALL = "hidden_size=32,filter_size=64,num_heads=2,batch_size=512,relu_dropout=0.1"
KILLS_IN_A_ROW = 4


def commands(folder: Path) -> dict[str, tuple[str, dict]]:
    """For each, the flag that names what it writes, and the others."""
    sides = {"train_inputs": "en", "train_targets": "de"}
    corpora = {
        flag: ",".join(str(data.multi30k(f"{name}.{x}")) for name in ("val", "test_2016_flickr"))
        for flag, x in sides.items()
    }
    t2t("datagen", data_dir=folder / "data", corpus_weights="1,2", **corpora)
    run = {"data_dir": folder / "data", "hparams_set": "transformer_lite", "precision": "float32"}
    run |= {"hparams": f"{SMALL},augmentation=token_dropout:0.1", "eval_examples": 16}
    t2t("trainer", output_dir=folder / "model", train_steps=20, **run)
    training = {"train_steps": 200, "local_eval_frequency": 7, "log_step_count_steps": 5}
    training |= {"eval_early_stopping_steps": 50}
    search = {"train_steps": 20, "autotune_max_trials": 3, "ranges": "relu_dropout=0..0.2"}
    run_of_search = run | {"hparams": SMALL.rpartition(",")[0]}
    return {
        "datagen": ("data_dir", {flag: data.multi30k(f"train.{x}") for flag, x in sides.items()}),
        "trainer": ("output_dir", run | training),
        "import": ("output_dir", {"source": folder / "model"}),
        "exporter": (
            "export_dir",
            {"output_dir": folder / "model", "decode_hparams": "beam_size=1"},
        ),
        "tune": ("output_dir", run_of_search | search),
    }


def outcome(binary: str, path: Path) -> object:
    """What a finished command must have left, whatever has happened on the way."""
    leftovers = [x.name for x in path.parent.rglob(".*")]
    if binary == "trainer":
        checkpoints = sorted(path.glob("checkpoints/*"))
        arrays = [safetensors.numpy.load_file(x) for x in checkpoints]
        weights = [{name: x.tobytes() for name, x in each.items()} for each in arrays]
        return leftovers, [x.name for x in checkpoints], weights, metrics(path)
    if binary == "exporter":  # Each command that gets through adds a version.
        return leftovers, {tuple(sorted(x.name for x in v.rglob("*"))) for v in path.iterdir()}
    if binary == "tune":
        trials = sorted(path.glob("trial-*"))
        return leftovers, [(x.name, [line["step"] for line in metrics(x)]) for x in trials]
    return leftovers, {x.relative_to(path): x.read_bytes() for x in path.rglob("*") if x.is_file()}


def metrics(model_dir: Path) -> list[dict]:
    lines = map(json.loads, (model_dir / "metrics.jsonl").read_text().splitlines())
    return [{name: x for name, x in line.items() if "second" not in name} for line in lines]


def listing(folder: Path) -> set[tuple[str, int]]:
    while True:
        with contextlib.suppress(FileNotFoundError):
            files = (x for x in folder.rglob("*") if x.is_file() and not x.name.endswith(".lock"))
            return {(str(x), x.stat().st_mtime_ns) for x in files}


def writing(command: list, folder: Path) -> subprocess.Popen:
    """The process, once it has written something or has ended."""
    before = listing(folder)
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None and listing(folder) == before:
        time.sleep(0.002)
    return process


def is_killed(command: list, folder: Path, seconds: float, chance: random.Random) -> bool:
    with writing(command, folder) as process:
        time.sleep(chance.uniform(0, seconds))
        if chance.random() < 0.5:
            while process.poll() is None and not is_half_written(folder):
                time.sleep(0.0005)
        is_running = process.poll() is None
        process.kill()
    return is_running


def is_half_written(folder: Path) -> bool:
    return any(".incomplete" in name or ".unshuffled" in name for name, _ in listing(folder))


def row(binary: str, flag: str, flags: dict, folder: Path, wanted: int) -> dict[str, str]:
    path, chance = folder / "result", random.Random(binary)
    command = [program(f"t2t-{binary}"), *(f"--{k}={x}" for k, x in (flags | {flag: path}).items())]
    folder.mkdir()
    with writing(command, folder) as process:
        started = time.monotonic()
    if process.returncode:
        measure(command)
    seconds, unbroken = time.monotonic() - started, outcome(binary, path)
    kills = torn = jobs = same = 0
    while kills < wanted:
        shutil.rmtree(folder)
        folder.mkdir()
        for _ in range(min(KILLS_IN_A_ROW, wanted - kills)):
            if not is_killed(command, folder, seconds * 0.6, chance):
                break
            kills, torn = kills + 1, torn + is_half_written(folder)
        measure(command)
        jobs, same = jobs + 1, same + (outcome(binary, path) == unbroken)
        if same != jobs:
            raise SystemExit(f"t2t-{binary} has left another result, in {folder}.")
    figures = {
        "Kills": kills,
        "That left a temporary file": torn,
        "Jobs": jobs,
        "Equal to the unbroken": same,
    }
    return {"": f"`t2t-{binary}`"} | {name: str(x) for name, x in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20, help="Of each command.")
    parser.add_argument("--binaries", nargs="+", help="The default is all five.")
    given, folder = parser.parse_args(), Path(tempfile.mkdtemp())
    rows = []
    for binary, (flag, flags) in commands(folder).items():
        if binary in (given.binaries or [binary]):
            rows.append(row(binary, flag, flags, folder / binary, given.kills))
            print(rows[-1], flush=True)
    shutil.rmtree(folder)
    table("Kills", rows)


if __name__ == "__main__":
    main()
