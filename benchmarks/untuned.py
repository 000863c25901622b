"""What the optimizers give as they stand, and what `t2t-tune` adds. `race` wants an idle machine.

race:  the automatic settings on Multi30k, with five minutes for Adam and two thirds for others.
sets:  the tiny sets on the CMU dictionary.
state: the size of the optimizer's state for t5-small.
tuner: 20 short trials on the CMU dictionary.
"""

import argparse
import json
import math
import tempfile
from pathlib import Path

import data
import safetensors
from commands import t2t
from contest import table
from decoding import import_t5

MINUTES = {"adam": 5, "muon": 5 * 2 / 3, "kfac": 5 * 2 / 3}
SETS = ("", "_muon", "_kfac", "_adafactor", "_yellowfin")
SMALL = "hidden_size=64,filter_size=192,num_heads=2,batch_size=1024"


def last_evaluation(model: Path) -> dict:
    lines = map(json.loads, (model / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if "eval_loss" in line][-1]


def dev_scores(data_dir: Path, model: Path) -> dict[str, str]:
    """On the whole dev set. The trainer's own sample of it depends on the budget."""
    flags = {"precision": "float32", "decode_hparams": "beam_size=1"}
    said = t2t("eval", data_dir=data_dir, output_dir=model, **flags).output
    return dict(line.split(" = ") for line in said.splitlines() if line.startswith("eval_"))


def pronunciations(folder: Path) -> Path:
    t2t("datagen", data_dir=folder / "cmudict", problem="g2p_cmudict")
    return folder / "cmudict"


def race(folder: Path) -> None:
    data_dir, rows = data.multi30k_data_dir(folder / "multi30k", 4096), []
    for name, minutes in MINUTES.items():
        flags = {"train_minutes": minutes, "hparams": f"optimizer={name}"}
        t2t("trainer", data_dir=data_dir, output_dir=folder / name, **flags)
        last = last_evaluation(folder / name)
        scores = dev_scores(data_dir, folder / name)
        rows.append(
            {
                "": f"`{name}`",
                "Seconds": f"{last['seconds']:.0f}",
                "Steps": f"{last['step']:,}",
                "Dev loss": f"{float(scores['eval_loss']):.3f}",
                "Greedy dev BLEU": f"{float(scores['eval_bleu']):.1f}",
            }
        )
    table("Multi30k, automatic settings", rows)


def sets(folder: Path) -> None:
    data_dir, rows = pronunciations(folder), []
    for name in (f"transformer_tiny{ending}" for ending in SETS):
        flags = {"hparams_set": name, "train_steps": 300}
        t2t("trainer", data_dir=data_dir, output_dir=folder / name, **flags)
        loss = last_evaluation(folder / name)["eval_loss"]
        rows.append({"": f"`{name}`", "Dev loss": f"{loss:.3f}"})
    table("300 steps", rows)


def state(folder: Path) -> None:
    t5, data_dir, rows = import_t5(folder), folder / "t5-data", []
    pairs = {"train_inputs": data.multi30k("val.en"), "train_targets": data.multi30k("val.de")}
    t2t("datagen", data_dir=data_dir, vocab_from=t5, **pairs)
    for name in ("adam", "adafactor"):
        model, hparams = folder / f"t5-{name}", f"optimizer={name},learning_rate_constant=0.001"
        flags = {"warm_start_from": t5, "train_steps": 1, "schedule": "train", "hparams": hparams}
        t2t("trainer", data_dir=data_dir, output_dir=model, **flags)
        with safetensors.safe_open(max(model.glob("checkpoints/*")), "numpy") as file:
            slots = [key for key in list(file.keys()) if key.startswith("optimizer/")]
            numbers = sum(math.prod(file.get_slice(key).get_shape()) for key in slots)
        rows.append({"": f"`{name}`", "MB of state": f"{4 * numbers / 1e6:.2f}"})
    table("t5-small", rows)


def tuner(folder: Path) -> None:
    found = t2t(
        "tune",
        data_dir=pronunciations(folder),
        output_dir=folder / "study",
        hparams_set="transformer_lite",
        hparams=SMALL,
        hparams_range="transformer_lite_range",
        train_steps=200,
        autotune_max_trials=20,
    )
    print(found.output[found.output.rindex("\ntrial ") :], f"{found.seconds:.0f} s")


def main() -> None:
    parts = {part.__name__: part for part in (race, sets, state, tuner)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--folder", type=Path, help="Where to keep the models.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in given.parts:
            parts[name](given.folder or Path(folder))


if __name__ == "__main__":
    main()
