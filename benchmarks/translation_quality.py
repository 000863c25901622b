"""Two files in and no settings: the sacreBLEU, time and memory of the three commands."""

import argparse
import tempfile
from pathlib import Path

import sacrebleu
from commands import t2t

from t2t_lite.data_generators.sources.lines import read_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train_inputs", "train_targets", "test_inputs", "test_targets"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        data, model, output = (Path(folder, name) for name in ("data", "model", "output"))
        files = {"train_inputs": given.train_inputs, "train_targets": given.train_targets}
        decoding = {"decode_from_file": given.test_inputs, "decode_to_file": output}
        runs = {
            "datagen": t2t("datagen", data_dir=data, **files),
            "trainer": t2t("trainer", data_dir=data, output_dir=model, train_minutes=given.minutes),
            "decoder": t2t("decoder", output_dir=model, **decoding),
        }
        outputs = list(read_lines(output))

    print(runs["trainer"].output)
    for name, run in runs.items():
        print(f"t2t-{name}: {run.seconds:.0f} s, {run.gigabytes:.2f} GB")
    references = [list(read_lines(given.test_targets))]
    for metric in (sacrebleu.BLEU(), sacrebleu.CHRF()):
        print(metric.corpus_score(outputs, references), metric.get_signature())


if __name__ == "__main__":
    main()
