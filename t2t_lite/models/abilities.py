"""What a body can take and give, so that any other problem is refused by name."""

import dataclasses
from collections.abc import Mapping

from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.modalities.identity import IdentityModality
from t2t_lite.modalities.modality import Modality
from t2t_lite.pipeline import packing

__all__ = ["Abilities"]

_WORDS = {
    "text": "text",
    "pixels": "images",
    "steps": "numbers for each step of the inputs",
    "one": "a class or numbers for each example",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Abilities:
    """The defaults suit a body that reads and writes sequences.

    Attributes:
        writes: Some of `text`, `pixels`, `steps` (numbers for each step of the inputs) and `one`
            (a class or numbers for the whole example).
        needs_inputs: Whether it cannot be a language model.
        takes_grids: Whether its inputs come as `[batch, height, width, depth]`, where a sequence
            has width 1. Otherwise an image comes as a sequence, row by row.
        takes_packed: Whether it keeps the examples of a packed row apart.
        takes_xla: Whether XLA can compile its gradient.
        is_bounded: Whether its output has a limited range, and so cannot serve as it is.
        any_width: The features whose vectors need not be `hidden_size` wide.
        modalities: Replacements for a problem's modalities that suit it better, by name.
    """

    writes: tuple[str, ...] = tuple(_WORDS)
    needs_inputs: bool = False
    takes_grids: bool = False
    takes_packed: bool = False
    takes_xla: bool = True
    is_bounded: bool = False
    any_width: tuple[str, ...] = ("inputs", "targets")
    modalities: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def _check(
        self, name: str, hparams: HParams, problem: ProblemHParams, found: Mapping[str, Modality]
    ) -> None:
        wanted, cure = _kind_of_targets(problem), "Use --model=transformer."
        if wanted not in self.writes:
            raise UserError(f"{name} does not write {_WORDS[wanted]}. {cure}")
        if self.needs_inputs and not problem.has_inputs:
            raise UserError(f"{name} needs inputs, and the problem has none. {cure}")
        if wanted == "steps" and not found["inputs"].keeps_length:
            raise UserError(
                "The targets have a step for each of the inputs', and the inputs' modality changes "
                "their number. Choose another with input_modalities."
            )
        if self.is_bounded and isinstance(found["targets"], IdentityModality):
            raise UserError(
                f"The output of {name} is bounded, so an identity modality cannot make targets of "
                "it. Set target_modality=default."
            )
        is_packable = self.takes_packed and hparams.prepend_mode == "none"
        if packing.is_wanted(problem, hparams) and not is_packable:
            cause = "with prepend_mode" if self.takes_packed else f"in {name}"
            raise UserError(f"Packed examples cannot be kept apart {cause}. Drop the packing.")
        for feature, modality in found.items():
            if modality.depth != hparams.hidden_size and feature not in self.any_width:
                raise UserError(
                    f"The modality of the {feature} is {modality.depth} wide, and {name} needs "
                    f"hidden_size={hparams.hidden_size}. Change either."
                )


def _kind_of_targets(problem: ProblemHParams) -> str:
    targets = problem.feature("targets")
    if problem.is_autoregressive:
        return "text" if targets.has_eos else "pixels"
    return "one" if targets.length == 1 else "steps"
