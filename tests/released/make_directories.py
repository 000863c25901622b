"""Adds directories of today's format: `python -m tests.released.make_directories format-N`.

Those that are there stay as they are, for ever.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from shutil import copytree, ignore_patterns

from tests import corpus
from tests.support import command

SMALL = "hidden_size=16,num_hidden_layers=1,batch_size=512,learning_rate_constant=0.03"
LINES = ["one two three", "five", "four four one five"]
KINDS = {
    "translation": ({"approx_vocab_size": 320}, {"hparams": SMALL}),
    "experts": (
        {"vocab_type": "subword", "approx_vocab_size": 64},
        {"model": "transformer_moe", "hparams": f"{SMALL},moe_num_experts=3,moe_hidden_sizes=8"},
    ),
    "classes": (
        {"vocab_type": "token", "targets_type": "label"},
        {"model": "lstm_seq2seq_attention", "hparams": f"{SMALL},attention_layer_size=8"},
    ),
}


def target(kind, line):
    return ("short", "long")[len(line.split()) > 3] if kind == "classes" else corpus.translate(line)


def run(binary, **flags):
    return subprocess.run(command(binary, **flags), check=True, stdout=subprocess.PIPE).stdout


def make(kind):
    rows = [f"{line}\t{target(kind, line)}" for line in corpus.sentences(300)]
    run("datagen", data_dir="data", train_file=corpus.write(Path("pairs"), rows), **KINDS[kind][0])
    flags = {"train_steps": 400, "precision": "float32", "local_eval_frequency": 400}
    run("trainer", data_dir="data", output_dir="model", **flags, **KINDS[kind][1])
    flags = {"decode_from_file": corpus.write(Path("lines"), LINES), "decode_format": "jsonl"}
    records = [json.loads(x) for x in run("decoder", output_dir="model", **flags).splitlines()]
    best = {line: x["outputs"][0] for line, x in zip(LINES, records, strict=True)}
    decoded = {line: [output["text"], output["score"]] for line, output in best.items()}
    Path("decoded.json").write_bytes(json.dumps(decoded, indent=1).encode() + b"\n")


if __name__ == "__main__":
    home = Path(__file__).resolve().parent
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            make(kind)
            os.chdir(home)
            left_out = ignore_patterns("events.*", "pairs", "lines")
            copytree(folder, home / sys.argv[1] / kind, ignore=left_out)
