"""The training workload, for t2t-lite and for Eole.

Both get the same pieces, sizes, batches of 4,096 tokens, label smoothing, dropout and Adam. Both
report target tokens a second, without padding and with their input pipelines.
"""

import collections
import functools
import json
import re
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

import data
from commands import measure, program, t2t, timed
from contest import Result, contest

from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.sentencepiece_encoder import SentencePieceEncoder
from t2t_lite.data_generators.sources.lines import read_lines

PIECES, BATCH, DROPOUT = 8192, 4096, 0.3
STEPS, LOGS = 60, 4  # The first log holds start-up costs, and is left out.


class Size(NamedTuple):
    """The fields are hparams."""

    num_hidden_layers: int
    hidden_size: int
    filter_size: int
    num_heads: int

    def operations_per_target(self, data_dir: Path) -> float:
        """Six for each product of a token with a weight. Attention's own are not counted."""
        inputs, targets = StoredData(data_dir).index("train").lengths.sum(0)
        layers, width, feed_forward, _ = self
        per_token = layers * (6 * width**2 + 2 * width * feed_forward)  # On either side.
        return 6 * (per_token * (1 + inputs / targets) + width * PIECES)


SMALL, BASE = Size(4, 128, 256, 4), Size(6, 512, 2048, 8)


@functools.cache
def limit(precision: str) -> float:
    speed = timed("matrix_products.py", precision).reported()["speed"]
    print(f"\nThe matrix-product limit in {precision}: {speed / 1e9:,.0f} GFLOP/s", flush=True)
    return speed


def compare(folder: Path, rounds: int, precisions: list[str]) -> None:
    data_dir = data.multi30k_data_dir(folder / "data", PIECES)
    prepare_eole(folder, data.multi30k("train.en"), data.multi30k("train.de"))
    entrants = {"Eole, float32": functools.partial(eole, folder)}
    for precision in precisions:
        entrants[f"t2t-lite, {precision}"] = functools.partial(ours, data_dir, precision=precision)
    contest("Training", "Target tokens/s", entrants, rounds)


def ours(
    data_dir: Path,
    size: Size = SMALL,
    steps: int = STEPS,
    precision: str = "float32",
    changes: dict | None = None,
    **flags: object,
) -> Result:
    dropout = {"layer_prepostprocess_dropout": DROPOUT, "relu_dropout": DROPOUT}
    hparams = size._asdict() | dropout | {"attention_dropout": 0, "batch_size": BATCH}
    flags = {"hparams_set": "transformer_base", "local_eval_frequency": 0} | flags
    with tempfile.TemporaryDirectory() as model:
        run = t2t(
            "trainer",
            data_dir=data_dir,
            output_dir=model,
            hparams=",".join(f"{k}={v}" for k, v in (hparams | (changes or {})).items()),
            precision=precision,
            train_steps=steps,
            log_step_count_steps=steps // LOGS,
            **flags,
        )
        logs = list(map(json.loads, read_lines(Path(model, "metrics.jsonl"))))
    speed = statistics.mean(log["target_tokens_per_second"] for log in logs[1:])
    share = speed * size.operations_per_target(data_dir) / limit(precision)
    return Result(speed, run.gigabytes, share)


def eole(folder: Path) -> Result:
    run = measure([program("eole", "current"), "train", "-config", "eole.yaml"], folder)
    speed = statistics.mean(map(float, re.findall(r"\d+/ *(\d+) tok/s", run.output)[1:]))
    share = speed * SMALL.operations_per_target(folder / "data") / limit("float32")
    return Result(speed, run.gigabytes, share)


def prepare_eole(folder: Path, inputs: Path, targets: Path) -> None:
    """Writes the text cut into our pieces, their counts, and a configuration."""
    encoder = SentencePieceEncoder(next((folder / "data").glob("vocab.*")))
    counts = collections.Counter()
    for name, path in {"inputs": inputs, "targets": targets}.items():
        rows = [[f"p{i}" for i in encoder.encode(line.strip())] for line in read_lines(path)]
        counts.update(piece for row in rows for piece in row)
        (folder / name).write_text("".join(" ".join(row) + "\n" for row in rows))
    (folder / "pieces").write_text("".join(f"{p}\t{n}\n" for p, n in counts.most_common()))
    model = {
        "architecture": "transformer",
        "layers": SMALL.num_hidden_layers,
        "hidden_size": SMALL.hidden_size,
        "transformer_ff": SMALL.filter_size,
        "heads": SMALL.num_heads,
        "share_embeddings": True,
        "share_decoder_embeddings": True,
        "embeddings": {
            "word_vec_size": SMALL.hidden_size,
            "position_encoding_type": "SinusoidalInterleaved",
        },
    }
    training = {
        "model_path": "eole_model",
        "train_steps": STEPS,
        "batch_type": "tokens",
        "batch_size": BATCH,
        "bucket_size": len(rows),
        "num_workers": 0,
        "normalization": "tokens",
        "optim": "adam",
        "decay_method": "noam",
        "learning_rate": 1,
        "label_smoothing": 0.1,
        "dropout": [DROPOUT],
        "attention_dropout": [0.0],
        "compute_dtype": "fp32",
        "self_attn_backend": "pytorch",
    }
    vocabulary = {"src_vocab": "pieces", "tgt_vocab": "pieces", "share_vocab": True}
    corpora = {"corpus": {"path_src": "inputs", "path_tgt": "targets"}}
    parts = {"data": corpora, "model": model, "training": training, "report_every": STEPS // LOGS}
    (folder / "eole.yaml").write_text(json.dumps(vocabulary | parts))  # JSON is YAML.
