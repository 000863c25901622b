"""The flags that say what to train and how, which the trainer and the tuner share."""

from typing import Any

from t2t_lite.bin.command import Command, split_list
from t2t_lite.metrics.scripts import TOKENIZERS

_NAMES = (
    "problem model hparams_set hparams train_steps train_minutes random_seed precision "
    "xla_compile recompute_activations warm_start_from worker_gpu devices eval_examples "
    "tokenize deterministic"
)
NAMES = _NAMES.split()


def define(command: Command) -> None:
    """Defines all but the two budget flags, whose meaning differs between the commands."""
    text, switch = command.text, command.switch
    text("problem", "Needed only to add _rev or _copy, or to choose among several.")
    text("model", "A registered model. The default suits the data.")
    text("hparams_set", "A registered set. The default is fitted to data, machine and budget.")
    text("hparams", "Changes to it, as in hidden_size=256,batch_size=1024.", "")
    text("t2t_usr_dir", "A package or .py file that registers your problem, model or set.")
    text("warm_start_from", "A model directory whose weights a new run starts from.")
    command.integer("random_seed", "Seeds weights, shuffling and dropout. Default 0.", least=0)
    text("precision", "float32, bfloat16, float16, or auto for the fastest safe one.", "auto")
    switch("xla_compile", "Compiles the step with XLA. It is for GPUs, and slower on a CPU.")
    switch("recompute_activations", "Gradient checkpointing: less memory, a third more time.")
    switch("deterministic", "Op determinism: runs repeat and resume bit for bit on a GPU too.")
    command.integer("worker_gpu", "How many GPUs to use, or 0. The default is all.", least=0)
    text("devices", "Or which devices, as in GPU:2,GPU:3. CPU:0,CPU:1 tries it without GPUs.", "")
    command.integer("eval_examples", "How many dev examples each evaluation scores.")
    command.choice("tokenize", "BLEU's tokenizer. The default suits the script.", TOKENIZERS, None)


def arguments(flags: Any) -> dict[str, Any]:
    """The flags as keyword arguments of `train`."""
    return {name: flags[name].value for name in NAMES} | {"devices": split_list(flags.devices)}
