"""Folds the batch norms of an ONNX or Keras file into the layers before them.

t2t-fold-batch-norm --source=model.onnx --destination=folded.onnx
"""

from typing import Any

from t2t_lite.bin.command import Command
from t2t_lite.exporters.folding.files import fold_file

command = Command("t2t-fold-batch-norm", __doc__)
command.text("source", "An .onnx or .keras file. It is not changed.", required=True)
command.text("destination", "The file to write, of the same kind.", required=True)


def main(flags: Any) -> None:
    difference = fold_file(flags.source, flags.destination)
    print(f"On random inputs, the outputs differ by at most {difference:.2g}.")


run = command.entry_point(main)

if __name__ == "__main__":
    run()
