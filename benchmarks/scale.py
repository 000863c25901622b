"""Datagen and the start of training, for one million pairs and for ten. It needs 4 GB of disk.

Each pair is one of Multi30k's, with a made-up name before it, so that all differ.
"""

import argparse
import contextlib
import itertools
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import data
import numpy as np
import psutil
from commands import program, t2t
from contest import table

from t2t_lite.data_generators.sources.lines import read_lines


def corpus(folder: Path, count: int) -> dict[str, Path]:
    files = {}
    for side, language in {"inputs": "en", "targets": "de"}.items():
        letters = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, [count, 6], np.uint8)
        lines = [line.encode() or b"-" for line in read_lines(data.multi30k(f"train.{language}"))]
        pairs = zip(letters.view("S6")[:, 0].tolist(), itertools.cycle(lines))
        with (folder / language).open("wb") as file:
            file.writelines(b"%s: %s\n" % pair for pair in pairs)
        files[f"train_{side}"] = folder / language
    return files


def datagen(flags: dict) -> dict[str, str]:
    """Memory and processor time are those of all its processes together."""
    command = [program("t2t-datagen"), *(f"--{name}={x}" for name, x in flags.items())]
    started, peak, spent = time.monotonic(), 0, {}
    with psutil.Popen(command) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                spent |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            time.sleep(0.2)
    if process.returncode:
        raise SystemExit("t2t-datagen failed.")
    seconds = time.monotonic() - started
    return {
        "Datagen, seconds": f"{seconds:.0f}",
        "Cores busy": f"{sum(spent.values()) / seconds:.2f}",
        "Peak GB": f"{peak / 1e9:.2f}",
    }


def training(data_dir: Path, output_dir: Path) -> dict[str, str]:
    flags = {"data_dir": data_dir, "train_steps": 20, "log_step_count_steps": 1}
    command = [program("t2t-trainer"), *(f"--{name}={x}" for name, x in flags.items())]
    started = time.monotonic()
    with subprocess.Popen(
        [*command, f"--output_dir={output_dir}"], stderr=subprocess.PIPE, text=True
    ) as process:
        first = [time.monotonic() - started for x in process.stderr if x.startswith("step 1 ")][0]  # noqa: RUF015
    shutil.rmtree(output_dir)
    peak = t2t("trainer", output_dir=output_dir, **flags).gigabytes
    return {"Seconds to the first step": f"{first:.0f}", "Training, peak GB": f"{peak:.2f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[1_000_000, 10_000_000])
    rows = []
    for count in parser.parse_args().pairs:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            flags = {"data_dir": folder / "data", "approx_vocab_size": 32768}
            row = {"Pairs": f"{count:,}"} | datagen(flags | corpus(folder, count))
            rows.append(row | training(folder / "data", folder / "model"))
    table("Scale", rows)


if __name__ == "__main__":
    main()
