"""The flags with which `t2t-decoder` and `t2t-eval` name a trained model."""

from typing import Any

from t2t_lite import machine
from t2t_lite.bin.command import Command
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.store.model_dir import ModelDir

__all__: list[str] = []


def define(command: Command) -> None:
    command.text("output_dir", "The model directory.", required=True)
    command.text("checkpoint_path", "A checkpoint to use in place of the best one on dev.")
    command.text("decode_hparams", "How to search, as in beam_size=4,alpha=0.6.", "")
    command.text("hparams", "Other length limits or sampling than in training.", "")
    command.text("precision", "float32, bfloat16, or auto for the faster here.", "float32")
    command.text("t2t_usr_dir", "A package or .py file that registers your model or problem.")
    command.text("model", "Not needed. If given, it is checked against the model directory.")
    command.text("hparams_set", "Not needed. If given, it is checked likewise.")


def checked(flags: Any, **names: str | None) -> DecodeSettings:
    """The decoding settings, once the flags are found to agree with the model directory."""
    machine.check_precision(flags.precision)
    directory = ModelDir(flags.output_dir)
    directory.read_settings().check_names(
        directory.path, model=flags.model, hparams_set=flags.hparams_set, **names
    )
    return DecodeSettings.parse(flags.decode_hparams)


def load_arguments(flags: Any) -> dict[str, Any]:
    return {name: flags[name].value for name in ("checkpoint_path", "precision", "hparams")}
