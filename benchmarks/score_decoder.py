"""Decodes a file with `t2t-decoder`, and scores the output against its references."""

import argparse
import tempfile
from pathlib import Path

import sacrebleu
from commands import t2t

from t2t_lite.data_generators.sources.lines import read_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "inputs", "references"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--prefix", default="", help="replaces the model's own")
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        files = {"decode_from_file": given.inputs, "decode_to_file": Path(folder, "output")}
        run = t2t("decoder", output_dir=given.model, inputs_prefix=given.prefix, **files)
        outputs = list(read_lines(files["decode_to_file"]))
    references = [line.strip() for line in read_lines(given.references)]

    print(f"{len(outputs)} lines in {run.seconds:.0f} s, {run.gigabytes:.2f} GB")
    for tokenizer in ("13a", "intl"):
        print(tokenizer, sacrebleu.corpus_bleu(outputs, [references], tokenize=tokenizer))
    equal = sum(a == b for a, b in zip(outputs, references, strict=True))
    print(f"{equal} lines equal their references: {equal / len(outputs):.2%}")


if __name__ == "__main__":
    main()
