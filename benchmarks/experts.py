"""Experts against a dense model on Multi30k: dev loss at equal work, and speed."""

import argparse
import functools
import json
import statistics
import tempfile
from pathlib import Path

import data
from commands import Measured, t2t
from contest import Result, contest, table

from t2t_lite import machine
from t2t_lite.data_generators.sources.lines import read_lines

# In each, a token meets 256 hidden units a layer.
ROUTINGS = {
    "Dense": None,
    "`bias`": "moe_gating=bias",
    "`noisy`": "moe_gating=noisy,moe_loss_coef=0.01",
    "`switch`": "moe_gating=switch,moe_loss_coef=0.01,moe_k=1,moe_hidden_sizes=256",
    "`bias`, top 1 and a shared expert": "moe_gating=bias,moe_k=1,moe_shared_size=128",
}


def train(data_dir: Path, steps: int, **flags: object) -> tuple[Measured, list[dict]]:
    with tempfile.TemporaryDirectory() as model:
        plan = {"train_steps": steps, "log_step_count_steps": steps // 4, "precision": "float32"}
        run = t2t("trainer", data_dir=data_dir, output_dir=model, **plan | flags)
        return run, list(map(json.loads, read_lines(Path(model, "metrics.jsonl"))))


def quality(folder: Path, given: argparse.Namespace) -> None:
    data_dir, rows = data.multi30k_data_dir(folder, 4096), []
    for seed in given.seeds:
        for name, changes in ROUTINGS.items():
            named = "transformer_moe_lite" if changes else "transformer_lite"
            flags = {"hparams_set": named, "hparams": changes or "", "random_seed": seed}
            *_, last, scores = train(data_dir, 1000, **flags)[1]
            loads = [load for key, load in last.items() if key.startswith("expert_load/")]
            rows.append(
                {
                    "": name,
                    "Seed": str(seed),
                    "Dev loss": f"{scores['eval_loss']:.3f}",
                    "Greedy BLEU": f"{scores['eval_bleu']:.1f}",
                    "Least load": f"{min(loads):.2f}" if loads else "",
                }
            )
            print(*rows[-1].values(), flush=True)
    table("After 1,000 steps", rows)


def speed(folder: Path, given: argparse.Namespace) -> None:
    data_dir = data.multi30k_data_dir(folder, 8192)

    def run(hparams_set: str, hparams: str = "", precision: str = "float32") -> Result:
        flags = {"hparams_set": hparams_set, "hparams": hparams, "schedule": "train"}
        measured, logs = train(data_dir, 60, precision=precision, **flags)
        speeds = [log["target_tokens_per_second"] for log in logs[1:]]
        return Result(statistics.mean(speeds), measured.gigabytes)

    entrants = {
        "`transformer_tiny`": functools.partial(run, "transformer_tiny"),
        "`transformer_moe_tiny`": functools.partial(run, "transformer_moe_tiny"),
        "The same with 64 experts": lambda: run("transformer_moe_tiny", "moe_num_experts=64"),
    }
    if {"amx_bf16", "avx512_bf16"} & machine.processor_flags():
        for name in "transformer_tiny", "transformer_moe_tiny":
            entrants[f"`{name}`, bfloat16"] = functools.partial(run, name, precision="bfloat16")
    contest("Training", "Target tokens/s", entrants, given.rounds)


def main() -> None:
    parts = {part.__name__: part for part in (quality, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    given = parser.parse_args()
    for part in given.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder), given)


if __name__ == "__main__":
    main()
