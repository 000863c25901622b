"""Writes one HTML file about a run, or about several side by side.

t2t-report --output_dir=DIR[,DIR...] --report_file=report.html
"""

from typing import Any

from t2t_lite.bin.command import Command, split_paths
from t2t_lite.training.report.document import write_report

command = Command("t2t-report", __doc__)
command.repeated("output_dir", "Model directories, with commas or by repeating it.", required=True)
command.text("report_file", "The file to write.", "report.html")


def main(flags: Any) -> None:
    model_dirs = [path for value in flags.output_dir for path in split_paths(value)]
    write_report(model_dirs, flags.report_file)


run = command.entry_point(main)

if __name__ == "__main__":
    run()
