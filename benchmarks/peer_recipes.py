"""Trains Eole or Joey NMT for some minutes, and translates with what it had saved by a given time.

A folder has `train`, `val` and `test`, each as `.src` and `.trg`, cut into pieces already; and
`pieces`, their counts. A configuration is JSON, which is YAML.
"""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

from commands import HERE, measure, program

BEAMS = 4


def _train(command: list, folder: Path, minutes: float, saved: str) -> dict[Path, float]:
    """Each checkpoint, and the minute at which it was written."""
    started = time.time()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with contextlib.suppress(subprocess.TimeoutExpired):  # It is killed then.
        ended = subprocess.run(command, cwd=folder, timeout=60 * minutes + 5, check=False, **pipes)
        if ended.returncode:
            sys.exit(f"{ended.stdout.decode(errors='replace')}\n{command[0]} failed.")
    paths = (path for path in folder.glob(saved) if not path.is_symlink())
    return {path: (path.stat().st_mtime - started) / 60 for path in paths}


class Eole:
    """Its quickstart names the architecture, and leaves all else to the defaults."""

    def configuration(self) -> tuple[dict, dict]:
        return {"architecture": "transformer"}, {"bucket_size": 1000, "save_checkpoint_steps": 25}

    def train(self, folder: Path, minutes: float) -> dict[Path, float]:
        model, training = self.configuration()
        training |= {"model_path": "model", "train_steps": 10**7, "keep_checkpoint": -1}
        training |= {"compute_dtype": "fp32", "self_attn_backend": "pytorch", "num_workers": 0}
        corpora = {"corpus": {"path_src": "train.src", "path_tgt": "train.trg"}}
        vocabulary = {"src_vocab": "pieces", "tgt_vocab": "pieces", "share_vocab": True}
        parts = {"data": corpora, "model": model, "training": training, "seed": 1}
        (folder / "eole.yaml").write_text(json.dumps(vocabulary | parts))
        command = [program("eole", "current"), "train", "-config", "eole.yaml"]
        return _train(command, folder, minutes, "model/step_*")

    def translate(self, folder: Path, checkpoint: Path) -> list[str]:
        flags = {
            "model_path": checkpoint,
            "src": "test.src",
            "output": "output",
            "beam_size": BEAMS,
        }
        flags |= {"max_length": 100, "compute_dtype": "fp32", "self_attn_backend": "pytorch"}
        arguments = (str(x) for name, value in flags.items() for x in (f"-{name}", value))
        measure([program("eole", "current"), "predict", *arguments], folder)
        return (folder / "output").read_text().splitlines()


class EoleFitted(Eole):
    """Its WMT17 recipe, with the model, the batch and the warm-up cut down for minutes."""

    def configuration(self) -> tuple[dict, dict]:
        model = {"architecture": "transformer", "layers": 2, "hidden_size": 128, "heads": 4}
        model |= {"transformer_ff": 384, "share_embeddings": True, "share_decoder_embeddings": True}
        model["embeddings"] = {
            "word_vec_size": 128,
            "position_encoding_type": "SinusoidalInterleaved",
        }
        training = {"batch_type": "tokens", "batch_size": 1024, "normalization": "tokens"}
        training |= {"optim": "adamw", "adam_beta2": 0.998, "max_grad_norm": 0}
        training |= {"decay_method": "noam", "learning_rate": 1, "warmup_steps": 500}
        training |= {"dropout": [0.1], "attention_dropout": [0.1], "label_smoothing": 0.1}
        training |= {"param_init_method": "xavier_uniform", "bucket_size": 30_000}
        return model, training | {"save_checkpoint_steps": 50}


class Joey:
    """Its `transformer_small`, without the limits that fit it to a toy corpus."""

    def _command(self, folder: Path, mode: str, **testing: object) -> list:
        side = {"level": "word", "max_length": 100, "lowercase": False, "voc_min_freq": 1}
        data = {"train": "train", "dev": "val", "test": "test", "dataset_type": "plain"}
        data |= {"src": side | {"lang": "src"}, "trg": side | {"lang": "trg"}}
        stack = {"type": "transformer", "num_layers": 3, "num_heads": 4, "hidden_size": 64}
        stack |= {"ff_size": 128, "dropout": 0.1, "layer_norm": "pre", "activation": "relu"}
        stack["embeddings"] = {"embedding_dim": 64, "scale": True}
        model = {"initializer": "xavier_uniform", "embed_initializer": "xavier_uniform"}
        model |= {"tied_softmax": True, "encoder": stack, "decoder": stack}
        training = {"optimizer": "adam", "learning_rate": 0.005, "learning_rate_min": 0.0001}
        training |= {"clip_grad_val": 1.0, "batch_size": 10, "batch_type": "sentence"}
        training |= {"scheduling": "plateau", "patience": 5, "decrease_factor": 0.5}
        training |= {"epochs": 1000, "validation_freq": 500, "early_stopping_metric": "loss"}
        training |= {"keep_best_ckpts": -1, "print_valid_sents": []}
        testing |= {"beam_size": BEAMS, "beam_alpha": 1.0, "max_output_length": 100}
        testing |= {"batch_size": 100, "eval_metrics": ["bleu"]}
        whole = {"data": data | {"sample_dev_subset": 100}, "model": model, "training": training}
        whole |= {"testing": testing, "name": "peer", "model_dir": "model", "use_cuda": False}
        (folder / "joey.yaml").write_text(json.dumps(whole | {"joeynmt_version": "2.3.0"}))
        return [program("python", "current"), HERE / "peers" / "joey.py", mode, "joey.yaml"]

    def train(self, folder: Path, minutes: float) -> dict[Path, float]:
        return _train(self._command(folder, "train"), folder, minutes, "model/*.ckpt")

    def translate(self, folder: Path, checkpoint: Path) -> list[str]:
        command = self._command(folder, "translate", load_model=str(checkpoint))
        with (folder / "test.src").open() as source:  # Its own flag for an output file fails.
            return subprocess.check_output(
                command, cwd=folder, stdin=source, text=True
            ).splitlines()


RECIPES = {
    "Joey NMT, its small recipe": Joey(),
    "Eole, its quickstart": Eole(),
    "Eole, fitted to minutes": EoleFitted(),
}
