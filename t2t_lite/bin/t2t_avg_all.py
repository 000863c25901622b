"""Averages the last checkpoints of a run into a new model directory.

t2t-avg-all --model_dir=DIR --output_dir=NEW_DIR [--n=5]
"""

from typing import Any

from t2t_lite.bin.command import Command
from t2t_lite.importers.averaging import average_checkpoints

command = Command("t2t-avg-all", __doc__)
command.text("model_dir", "The --output_dir of t2t-trainer.", required=True)
command.text("output_dir", "A new folder for the averaged model.", required=True)
command.integer("n", "How many of the last checkpoints to average.", 5, least=2)
command.integer("min_steps", "Checkpoints before this step are left out.", 0, least=0)
command.text("t2t_usr_dir", "A package or .py file that registers your model or problem.")


def main(flags: Any) -> None:
    average_checkpoints(flags.model_dir, flags.output_dir, n=flags.n, min_steps=flags.min_steps)


run = command.entry_point(main)

if __name__ == "__main__":
    run()
