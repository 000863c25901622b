"""Back-translation (Sennrich et al., 2016): learn from text in the target language alone.

A first model translates that text backwards. Its output and the text are then a second corpus,
which gets a tag, so that the final model can tell it from real input (Caswell et al., 2019).

python examples/back_translation.py train.en train.de more.de --folder=work --minutes=10
t2t-decoder --output_dir=work/model
"""

import argparse
import subprocess
import sys
from pathlib import Path


def t2t(binary, **flags):
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    print(f"t2t-{binary}", *arguments, file=sys.stderr, flush=True)
    command = [sys.executable, "-m", f"t2t_lite.bin.t2t_{binary}", *arguments]
    if status := subprocess.run(command, check=False).returncode:
        sys.exit(status)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", help="the real pairs' inputs")
    parser.add_argument("targets", help="their targets, line for line")
    parser.add_argument("more_targets", help="text in the targets' language alone")
    parser.add_argument("--folder", type=Path, default=Path("back_translation"))
    parser.add_argument("--minutes", type=float, default=10, help="for each of the two models")
    parser.add_argument("--steps", type=int, help="or so many updates")
    parser.add_argument("--hparams", default="")
    given = parser.parse_args()
    budget = {"train_steps": given.steps} if given.steps else {"train_minutes": given.minutes}
    real, backward, mixed, model = (
        given.folder / name for name in ("real", "backward", "mixed", "model")
    )

    t2t("datagen", data_dir=real, train_inputs=given.inputs, train_targets=given.targets)
    training = {"hparams": given.hparams, **budget}
    t2t("trainer", data_dir=real, problem="text_files_rev", output_dir=backward, **training)
    t2t(
        "datagen",
        data_dir=mixed,
        train_inputs=given.inputs,
        train_targets=f"{given.targets},{given.more_targets}",
        inputs_from=backward,
        corpus_weights="1,1",
        corpus_tags=",<bt>",
    )
    # Only real inputs say how good the model is.
    metric = f"accuracy/{Path(given.inputs).name}"
    t2t("trainer", data_dir=mixed, output_dir=model, eval_early_stopping_metric=metric, **training)


if __name__ == "__main__":
    main()
