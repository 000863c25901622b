"""Searches for good hparams. Run it again to resume the search, or to add a worker to it.

t2t-tune --data_dir=DIR --output_dir=DIR --train_steps=300 --hparams_range=transformer_lite_range
t2t-tune --data_dir=DIR --output_dir=DIR --train_minutes=1 --autotune_max_minutes=30 \\
    --ranges='learning_rate_constant=0.001..0.03:log,optimizer=[adam,muon]'
"""

import contextlib
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from t2t_lite.bin import training_flags
from t2t_lite.bin.command import Command
from t2t_lite.errors import UserError
from t2t_lite.store.command_line import command_line
from t2t_lite.training.tuning import tuner
from t2t_lite.training.tuning.ranges import as_text

command = Command("t2t-tune", __doc__)
command.text("data_dir", "A directory written by t2t-datagen.", required=True)
command.text("output_dir", "For the study, and each trial's model directory.", required=True)
command.number("train_minutes", "The time for each trial.")
command.integer("train_steps", "The training steps for each trial, instead of a time.")
command.text("hparams_range", "The name of a registered search space.")
command.text("ranges", "Ranges such as a=1..9, b=0.001..0.1:log or :reverse_log, c=[x,y].", "")
command.text("autotune_objective", "The dev score to improve.", "loss")
command.switch("autotune_maximize", "Whether higher is better. The default suits the score.", None)
command.integer("autotune_max_trials", "The total number of trials. With no other budget, 10.")
command.number("autotune_max_minutes", "The total time. No trial starts that would end later.")
command.integer("autotune_parallel_trials", "How many processes to start.", 1)
training_flags.define(command)


def main(flags: Any) -> None:
    def tune() -> list[tuner.Trial]:
        return tuner.tune(
            flags.data_dir,
            flags.output_dir,
            hparams_range=flags.hparams_range,
            ranges=flags.ranges,
            objective=flags.autotune_objective,
            maximize=flags.autotune_maximize,
            max_trials=flags.autotune_max_trials,
            max_minutes=flags.autotune_max_minutes,
            **training_flags.arguments(flags),
        )

    if flags.autotune_max_minutes == 0:
        raise UserError("--autotune_max_minutes must be above 0.")
    with _workers(flags.autotune_parallel_trials - 1):
        trials = tune()
    if flags.autotune_parallel_trials > 1:  # Resumes any trial that a dead worker has left.
        trials = tune()
    print(_table(trials, flags.autotune_objective))
    if not trials or trials[0].outcome != "complete":
        raise UserError("No trial is complete. Widen the budget, or lower the learning rates.")
    given = command.values("data_dir", "t2t_usr_dir", *training_flags.NAMES)
    given["hparams"] = tuner.with_changes(flags.hparams, trials[0].hparams)
    given["output_dir"] = Path(flags.output_dir, "best")
    print(f"\nThe best is in {trials[0].output_dir}. To train its setting for any budget:")
    print(command_line("t2t-trainer", given))


@contextlib.contextmanager
def _workers(count: int) -> Iterator[None]:
    """Starts copies of this command, and waits for them. They are stopped if this one fails."""
    given = command.values(*(n for n in command.flags if n != "autotune_parallel_trials"))
    line = [sys.executable, "-m", __spec__.name, *(f"--{n}={value}" for n, value in given.items())]
    processes = [subprocess.Popen(line, stdout=subprocess.DEVNULL) for _ in range(count)]
    try:
        yield
    except BaseException:
        for process in processes:
            process.terminate()
        raise
    finally:
        for process in processes:
            process.wait()


def _table(trials: Sequence[tuner.Trial], objective: str) -> str:
    names = list(dict.fromkeys(name for trial in trials for name in trial.hparams))
    rows = [["trial", objective, *names, "outcome"]]
    for trial in trials:
        score = "-" if trial.score is None else f"{trial.score:.4f}"
        values = (as_text(trial.hparams.get(name, "as given")) for name in names)
        rows.append([str(trial.number), score, *values, trial.outcome])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


run = command.entry_point(main)

if __name__ == "__main__":
    run()
