"""Decodes with a trained model: a line out for each line in.

t2t-decoder --output_dir=DIR --decode_from_file=FILE --decode_to_file=FILE
echo "A dog runs." | t2t-decoder --output_dir=DIR
t2t-decoder --output_dir=DIR --score_file=PAIRS
"""

import itertools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import t2t_lite
from t2t_lite.bin import model_flags
from t2t_lite.bin.command import Command
from t2t_lite.data_generators.lines import read_lines
from t2t_lite.inference.settings import DecodeSettings

__all__: list[str] = []

_MANY_LINES = 16

command = Command("t2t-decoder", __doc__)
command.text("output_dir", "A model directory, ours or Tensor2Tensor's.", required=True)
command.text(
    "precision", "float32, bfloat16, float16, or auto for the fastest safe one.", "float32"
)
command.text("decode_from_file", "Inputs, one to a line. The default is standard input.")
command.text("decode_to_file", "Where to write. The default is standard output.")
command.switch("decode_interactive", "Prompts for each line.")
command.text("score_file", "Lines of input<TAB>target, for which to write the loss per token.")
command.text("encoding", "Of input that is not UTF-8.", "utf-8")
model_flags.define(command)
command.text("problem", "Not needed. If given, it is checked against the model directory.")
command.text("data_dir", "Where a T2T model has its vocabulary. Ours are checked against it.")


def main(flags: Any) -> None:
    settings = DecodeSettings.parse(flags.decode_hparams)
    if flags.score_file:
        command.refuse(["decode_from_file", "decode_hparams"], "with --score_file")
    if flags.decode_interactive:
        command.refuse(["decode_from_file", "score_file"], "with --decode_interactive")
    source = flags.score_file or flags.decode_from_file
    source, destination = (None if p == "-" else p for p in (source, flags.decode_to_file))
    # This also refuses a missing file, before the model has taken its time to load.
    t2t_lite.configure(batched=source is not None and _fills_all_cores(source, flags.encoding))
    model = t2t_lite.load(flags.output_dir, precision=flags.precision, **model_flags.options(flags))

    from t2t_lite.inference import files

    if flags.score_file:
        files.score_file(model, source, destination, encoding=flags.encoding)
        return
    is_typed = flags.decode_interactive or (not source and sys.stdin.isatty())
    if is_typed:
        print("Type a line and press Enter. Ctrl-D ends, or Ctrl-Z on Windows.", file=sys.stderr)
    prompt = "> " if is_typed else ""
    files.decode_file(model, source, destination, settings, encoding=flags.encoding, prompt=prompt)


def _fills_all_cores(source: str, encoding: str) -> bool:
    path = Path(source).expanduser()
    if path.exists() and not path.is_file():  # A pipe can be read only once.
        return False
    return len(list(itertools.islice(read_lines(path, encoding), _MANY_LINES))) == _MANY_LINES


def run(arguments: Sequence[str] | None = None) -> None:
    command.run(main, arguments)


if __name__ == "__main__":
    run()
