"""Checks that a GPU trains and decodes as the CPU does, and prints its speed.

t2t-check-device
t2t-check-device --device=GPU:1 --hparams=hidden_size=512,filter_size=2048,batch_size=8192
"""

from typing import Any

import t2t_lite
from t2t_lite import machine
from t2t_lite.bin.command import Command
from t2t_lite.errors import UserError

_ROW = "{:8}{:10}{:5}{:>12}{:>16}{:>16}{:>10}  {}"
_HEADINGS = "device", "precision", "XLA", "loss error", "gradient error", "decoding error"

command = Command("t2t-check-device", __doc__)
command.text("device", "Such as GPU:1. The default is the first GPU, or else the CPU.")
command.text("precision", "The one to check. The default is each that the device is built for.")
command.switch("xla_compile", "Whether XLA compiles. The default on a GPU is to try both.", None)
command.text("hparams", "Changes to the model's size or its batch.", "")
command.number("seconds", "How long each combination is timed.", 3.0)


def main(flags: Any) -> None:
    machine.check_precision(flags.precision or "auto")
    t2t_lite.configure(batched=True)

    from t2t_lite.training.device_check import Finding, check_device

    findings: list[Finding] = []
    arguments = flags.device, flags.precision, flags.xla_compile, flags.hparams, flags.seconds
    for found in check_device(*arguments):
        if not findings:
            print(_ROW.format(*_HEADINGS, "tokens/s", "verdict"))
        findings.append(found)
        way = found.device, found.precision, "yes" if found.xla_compile else "no"
        errors = (
            f"{e:.1e}" for e in (found.loss_error, found.gradient_error, found.decoding_error)
        )
        speed = f"{found.target_tokens_per_second:,.0f}"
        print(
            _ROW.format(*way, *errors, speed, "agrees" if found.agrees else "DIFFERS"), flush=True
        )
    if not all(found.agrees for found in findings):
        raise UserError("The device differs from the CPU. Train only with settings that agree.")


run = command.entry_point(main)


if __name__ == "__main__":
    run()
