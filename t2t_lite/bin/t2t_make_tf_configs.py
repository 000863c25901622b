"""Prints the command that each machine of a cluster is to run, the chief's first.

t2t-make-tf-configs --masters=a:2222,b:2222 --trainer_flags="--data_dir=DIR --output_dir=DIR"
t2t-make-tf-configs --masters=a:2222,b:2222 --ps=c:2222
"""

from typing import Any

from t2t_lite.bin.command import Command, split_list
from t2t_lite.training.distribution import cluster

command = Command("t2t-make-tf-configs", __doc__)
command.text("masters", "The workers, chief first, as host:port,host:port.", required=True)
command.text("ps", "Parameter servers, likewise. With them training is asynchronous.", "")
command.text("trainer_flags", "The flags of t2t-trainer, to end each command with.", "")


def main(flags: Any) -> None:
    workers, servers = split_list(flags.masters), split_list(flags.ps)
    print(*cluster.commands(workers, servers, flags.trainer_flags), sep="\n")


run = command.entry_point(main)

if __name__ == "__main__":
    run()
