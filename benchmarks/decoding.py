"""The decoding workloads: t5-small beside its usual runtimes, and a T2T model beside T2T."""

import functools
import shutil
from pathlib import Path

import data
from commands import HERE, PEERS, t2t, timed
from contest import Result, contest

from t2t_lite.data_generators.sources.lines import read_lines

T2T_MODEL = {
    "t2t_usr_dir": HERE / "peers" / "t2t_problem",
    "problem": "translate_ende_multi30k",
    "model": "transformer",
    "hparams_set": "transformer_base",
    "hparams": "num_hidden_layers=2,hidden_size=64,num_heads=4,filter_size=256,"
    "learning_rate_warmup_steps=600",
}
T2T_STEPS = 1800


def import_t5(folder: Path) -> Path:
    t2t("import", source="google-t5/t5-small", output_dir=folder / "t5")
    return folder / "t5"


def compare_t5(folder: Path, rounds: int, precisions: list[str]) -> None:
    lines = [f"translate English to German: {line}" for line in data.newstest2014(128)]
    inputs, model, converted = data.write(folder / "inputs", lines), import_t5(folder), folder / "c"
    if not converted.exists():  # Converting takes memory that decoding does not.
        one_line = data.write(folder / "line", lines[:1])
        timed("t5.py", one_line, "ctranslate2", converted, "float32", peer="current")
    yardstick: list[str] = []

    def run(system: str, *arguments: object) -> Result:
        peer = None if system == "t2t_lite" else "current"
        measured = timed("t5.py", inputs, system, *arguments, peer=peer)
        speed, outputs = measured.reported().values()
        if system == "transformers":
            yardstick[:] = outputs
            return Result(speed, measured.gigabytes)
        return Result(speed, measured.gigabytes, remark=_agreement(outputs, yardstick))

    entrants = {"transformers": ("transformers",)}
    for precision in precisions:
        entrants[f"t2t-lite, {precision}"] = "t2t_lite", model, precision, "default"
    for rule in ("hub", "hub_early"):
        entrants[f"t2t-lite, float32, `beam_rule={rule},alpha=1`"] = (
            *("t2t_lite", model),
            *("float32", rule),
        )
    for precision in ("float32", "int8"):
        entrants[f"CTranslate2, {precision}"] = "ctranslate2", converted, precision
    runs = {name: functools.partial(run, *arguments) for name, arguments in entrants.items()}
    contest("t5-small, beam 4", "Sentences/s", runs, rounds)


def compare_t2t(folder: Path, rounds: int) -> None:
    model, inputs = folder / "t2t", data.multi30k("test_2016_flickr.en")
    shutil.copytree(_t2t_model(), model, copy_function=shutil.copyfile)

    def run(peer: str | None) -> Result:
        files = {"decode_from_file": inputs, "decode_to_file": folder / (peer or "ours")}
        described = T2T_MODEL | {"data_dir": model} if peer else {}
        search = "beam_size=4,alpha=0.6"
        run = t2t("decoder", peer, output_dir=model, decode_hparams=search, **files, **described)
        outputs, theirs = (list(read_lines(folder / name)) for name in (peer or "ours", "original"))
        remark = f"{run.seconds:.1f} s" + ("" if peer else f"; {_agreement(outputs, theirs)}")
        return Result(len(outputs) / run.seconds, run.gigabytes, remark=remark)

    entrants = {"Tensor2Tensor": lambda: run("original"), "t2t-lite": lambda: run(None)}
    contest("A T2T model, beam 4, the whole command", "Sentences/s", entrants, rounds)


def _t2t_model() -> Path:
    """The recorded one, or one that the original trains now, once."""
    if recorded := data.reference("golden/checkpoints/transformer_ende/model"):
        return recorded
    model = PEERS / "transformer_ende"
    if not (model / f"model.ckpt-{T2T_STEPS}.index").exists():
        files = [data.multi30k(name) for name in ("train.en", "train.de", "val.en", "val.de")]
        folders = {"data_dir": model, "output_dir": model, "tmp_dir": files[0].parent}
        plan = {"generate_data": True, "schedule": "train", "train_steps": T2T_STEPS}
        t2t("trainer", "original", **folders, **plan, **T2T_MODEL)
    return model


def _agreement(outputs: list[str], wanted: list[str]) -> str:
    same = sum(a == b for a, b in zip(outputs, wanted, strict=True))
    return f"{same:,} of {len(wanted):,} lines the same"
