"""Every optimizer on three small tasks, each with the same effort spent on its learning rate.

`losses` runs a fixed number of steps, so a busy machine does not change it, and keeps each run in
`--folder`, so it can be stopped and started again. `speed` wants an idle machine. `table` joins
the two, and draws dev loss against steps and against time.
"""

import argparse
import json
import math
import statistics
import tempfile
from pathlib import Path

from commands import PEERS, measure, program, t2t
from data import multi30k_data_dir
from kinds_of_data import mnist

STEPS, SEEDS = 400, (0, 1, 2)
SMALL = "hidden_size=64,filter_size=192,num_heads=2,batch_size=1024"
TASKS = {
    "pronunciation": ("transformer_lite", f"{SMALL},min_length_bucket=12"),
    "multi30k": ("transformer_lite", SMALL),
    "mnist": ("resnet_lite", "hidden_size=64,batch_size=32"),
}
# Where the search for each one's rate starts. YellowFin is not tuned.
GUESSES = {
    "adam": 0.01,
    "adam_w": 0.01,
    "momentum": 0.3,
    "adafactor": 0.1,
    "muon": 0.01,
    "kfac": 0.03,
    "yellowfin": None,
}


def data_dir(folder: Path, task: str) -> Path:
    path = folder / task / "data"
    if not (path / "datagen.json").exists():
        if task == "multi30k":
            return multi30k_data_dir(path, 2048)
        with tempfile.TemporaryDirectory() as raw:
            sources = _digits(Path(raw)) if task == "mnist" else {"problem": "g2p_cmudict"}
            t2t("datagen", data_dir=path, **sources)
    return path


def _digits(raw: Path) -> dict:
    """A fifth of the training images is the dev set. The usual 250 would say too little."""
    images = mnist(raw)["train_folder"]
    for path in sorted(images.glob("*/*.png"))[::5]:
        (raw / "dev" / path.parent.name).mkdir(parents=True, exist_ok=True)
        path.rename(raw / "dev" / path.parent.name / path.name)
    return {"train_folder": images, "eval_folder": raw / "dev"}


def train(folder: Path, task: str, optimizer: str, rate: float, **flags: object) -> list[dict]:
    """The lines of `metrics.jsonl`, or none if the run diverged."""
    hparams_set, hparams = TASKS[task]
    with tempfile.TemporaryDirectory() as output_dir:
        flags |= {
            "data_dir": data_dir(folder, task),
            "output_dir": output_dir,
            "hparams_set": hparams_set,
            "hparams": f"{hparams},optimizer={optimizer},learning_rate_constant={rate}",
            "precision": "float32",
        }
        command = [program("t2t-trainer"), *(f"--{k}={v}" for k, v in flags.items())]
        output = measure(command, must_succeed=False).output
        if "NaN or infinite" in output:
            return []
        if "The model is in" not in output:
            raise SystemExit(output)
        return [json.loads(x) for x in Path(output_dir, "metrics.jsonl").read_text().splitlines()]


def curve(folder: Path, task: str, name: str, rate: float, seed: int, steps: int = STEPS) -> dict:
    """Dev loss by step."""
    path = folder / task / f"{name}-{rate}-{seed}-{steps}.json"
    if not path.exists():
        flags = {"train_steps": steps, "local_eval_frequency": steps // 4, "random_seed": seed}
        lines = train(folder, task, name, rate, **flags)
        path.write_text(json.dumps({x["step"]: x["eval_loss"] for x in lines if "eval_loss" in x}))
        print(task, path.stem, path.read_text(), flush=True)
    return {int(step): loss for step, loss in json.loads(path.read_text()).items()}


def tuned_rate(folder: Path, task: str, name: str) -> float:
    """Four runs: steps of three towards the lower loss, and halfway once that is enclosed."""
    guess, losses = GUESSES[name], {}
    if guess is None:
        return 1.0
    rate = guess
    for _ in range(4):
        losses[rate] = curve(folder, task, name, rate, SEEDS[0]).get(STEPS, math.inf)
        rates = sorted(losses)
        place = rates.index(min(rates, key=losses.get))
        if place == len(rates) - 1:
            rate = rates[place] * 3
        elif place == 0:
            rate = rates[place] / 3
        else:
            rate = math.sqrt(rates[place] * min(rates[place - 1], rates[place + 1], key=losses.get))
        rate = float(f"{rate:.2g}")
    return min(losses, key=losses.get)


def curves(folder: Path, task: str, name: str, steps: int = STEPS) -> list[dict]:
    rate = tuned_rate(folder, task, name)
    return [curve(folder, task, name, rate, seed, steps) for seed in SEEDS]


def measure_speed(folder: Path, task: str, name: str) -> None:
    """The seconds of a step, over steps 61 to 160."""
    flags = {"train_steps": 160, "local_eval_frequency": 0, "log_step_count_steps": 20}
    lines = train(folder, task, name, tuned_rate(folder, task, name), **flags)
    seconds = (lines[-1]["seconds"] - lines[2]["seconds"]) / 100
    with (folder / task / f"{name}.seconds").open("a") as file:
        print(f" {seconds}", file=file)
    print(f"{task}, {name}: {1000 * seconds:.1f} ms", flush=True)


def seconds(folder: Path, task: str, name: str) -> float:
    """The median of all that `speed` has measured."""
    return statistics.median(map(float, (folder / task / f"{name}.seconds").read_text().split()))


def summary(runs: list[dict], steps: int = STEPS) -> str:
    losses = [run.get(steps, math.inf) for run in runs]
    return f"{statistics.mean(losses):.3f} ({min(losses):.3f} to {max(losses):.3f})"


def report(folder: Path, tasks: list[str], names: list[str]) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, len(tasks), figsize=(4 * len(tasks), 6), squeeze=False)
    for task, (by_step, by_time) in zip(tasks, axes.T, strict=True):
        print(f"\n| {task} | Rate | Dev loss | Time a step, by Adam's |\n|---|---|---|---|")
        for name in names:
            runs, time = curves(folder, task, name), seconds(folder, task, name)
            rate, ratio = tuned_rate(folder, task, name), time / seconds(folder, task, "adam")
            print(f"| `{name}` | {rate:g} | {summary(runs)} | {ratio:.2f} |")
            if name == "kfac":
                half = summary(curves(folder, task, name, STEPS // 2), STEPS // 2)
                print(f"| `{name}`, half the steps | {rate:g} | {half} | |")
            steps = sorted(runs[0])
            losses = [statistics.mean(run.get(s, math.nan) for run in runs) for s in steps]
            by_step.plot(steps, losses, ".-", label=name)
            by_time.plot([step * time for step in steps], losses, ".-")
        by_step.set(title=task, xlabel="steps", ylabel="dev loss", yscale="log")
        by_time.set(xlabel="seconds", ylabel="dev loss", yscale="log")
    axes[0, -1].legend()
    figure.tight_layout()
    figure.savefig(folder / "optimizers.png", dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["losses", "speed", "table"])
    parser.add_argument("--folder", type=Path, default=PEERS / "optimizers")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--optimizers", nargs="+", choices=GUESSES, default=list(GUESSES))
    given = parser.parse_args()
    if given.part == "table":
        return report(given.folder, given.tasks, given.optimizers)
    for task in given.tasks:
        for name in given.optimizers:
            if given.part == "speed":
                measure_speed(given.folder, task, name)
                continue
            for steps in (STEPS, STEPS // 2) if name == "kfac" else (STEPS,):
                print(task, name, steps, summary(curves(given.folder, task, name, steps), steps))
    return None


if __name__ == "__main__":
    main()
