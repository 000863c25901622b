"""Dev loss against steps on Multi30k, with and without each change to the numerics."""

import argparse
import json
import tempfile
from pathlib import Path

import data
from commands import HERE, t2t
from contest import table

from t2t_lite.data_generators.sources.lines import read_lines

HPARAMS = (
    "num_encoder_layers=2,num_decoder_layers=1,hidden_size=64,filter_size=192,num_heads=2,"
    "batch_size=1024,layer_prepostprocess_dropout=0.1015625,relu_dropout=0.1015625"
)
WAYS = {
    "`tf.nn.dropout`, float32": {"t2t_usr_dir": HERE / "plain_dropout.py", "precision": "float32"},
    "Our dropout, float32": {"precision": "float32"},
    "Our dropout, bfloat16": {"precision": "bfloat16"},
}


def dev_losses(data_dir: Path, steps: int, **flags: object) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as model:
        plan = {"train_steps": steps, "local_eval_frequency": steps // 4}
        t2t("trainer", data_dir=data_dir, output_dir=model, **plan, **flags)
        logs = list(map(json.loads, read_lines(Path(model, "metrics.jsonl"))))
    return {f"Step {log['step']}": f"{log['eval_loss']:.3f}" for log in logs if "eval_loss" in log}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data_dir, rows = data.multi30k_data_dir(Path(folder), 2048), []
        for seed in range(given.seeds):
            for name, flags in WAYS.items():
                losses = dev_losses(
                    data_dir, given.steps, hparams=HPARAMS, random_seed=seed, **flags
                )
                rows.append({"": name, "Seed": str(seed), **losses})
    table("Dev loss", rows)


if __name__ == "__main__":
    main()
