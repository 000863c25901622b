"""Trains one small Transformer with t2t-lite and with Eole, in turn, and compares their speed.

Both get the same pieces, sizes, batches of 4,096 tokens, label smoothing, dropout and Adam, in
float32. Both report target tokens a second, without padding and with their input pipelines.
"""

import argparse
import collections
import json
import re
import statistics
import tempfile
from pathlib import Path

from commands import measure, t2t

from t2t_lite.data_generators.lines import read_lines
from t2t_lite.data_generators.sentencepiece_encoder import SentencePieceEncoder

LAYERS, WIDTH, FEED_FORWARD, HEADS, PIECES, BATCH, DROPOUT = 4, 128, 256, 4, 8192, 4096, 0.3
STEPS, STEPS_PER_LOG = 60, 15  # The first log holds start-up costs, and is left out.


def our_speed(folder: Path, number: int) -> float:
    model = folder / f"model_{number}"
    t2t(
        "trainer",
        data_dir=folder / "data",
        output_dir=model,
        hparams_set="transformer_base",
        hparams=f"num_hidden_layers={LAYERS},hidden_size={WIDTH},filter_size={FEED_FORWARD},"
        f"num_heads={HEADS},batch_size={BATCH},layer_prepostprocess_dropout={DROPOUT},"
        f"relu_dropout={DROPOUT},attention_dropout=0",
        precision="float32",
        train_steps=STEPS,
        log_step_count_steps=STEPS_PER_LOG,
        local_eval_frequency=0,
    )
    logs = map(json.loads, read_lines(model / "metrics.jsonl"))
    return statistics.mean([log["target_tokens_per_second"] for log in logs][1:])


def eole_speed(folder: Path, program: Path) -> float:
    output = measure([program, "train", "-config", "eole.yaml"], folder).output
    return statistics.mean(map(float, re.findall(r"\d+/ *(\d+) tok/s", output)[1:]))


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
        "layers": LAYERS,
        "hidden_size": WIDTH,
        "transformer_ff": FEED_FORWARD,
        "heads": HEADS,
        "share_embeddings": True,
        "share_decoder_embeddings": True,
        "embeddings": {"word_vec_size": WIDTH, "position_encoding_type": "SinusoidalInterleaved"},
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
    data = {"corpus": {"path_src": "inputs", "path_tgt": "targets"}}
    parts = {"data": data, "model": model, "training": training, "report_every": STEPS_PER_LOG}
    (folder / "eole.yaml").write_text(json.dumps(vocabulary | parts))  # JSON is YAML.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_inputs", type=Path)
    parser.add_argument("train_targets", type=Path)
    parser.add_argument("--eole", type=Path, required=True, help="Eole's program, in its own venv")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder, ratios = Path(name), []
        files = {"train_inputs": given.train_inputs, "train_targets": given.train_targets}
        t2t("datagen", data_dir=folder / "data", approx_vocab_size=PIECES, **files)
        prepare_eole(folder, given.train_inputs, given.train_targets)
        for number in range(given.rounds):
            ours, theirs = our_speed(folder, number), eole_speed(folder, given.eole.absolute())
            ratios.append(ours / theirs)
            print(
                f"t2t-lite {ours:,.0f}, Eole {theirs:,.0f} tokens/s: {ratios[-1]:.2f}", flush=True
            )
    print(f"Median ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
