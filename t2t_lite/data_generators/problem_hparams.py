"""What a model must know of a problem."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

from t2t_lite import limits
from t2t_lite.data_generators.encoders import vocabularies
from t2t_lite.store import manifest
from t2t_lite.store.manifest import Json

__all__ = ["Feature", "ProblemHParams"]


class ModalityType:
    """The registered names of the built-in modalities."""

    SYMBOL = "symbol:default"
    CLASS_LABEL = "class_label:default"
    IMAGE = "image:default"
    AUDIO = "audio:default"
    REAL = "real:default"
    IDENTITY = "generic:identity"


class Feature(NamedTuple):
    """The inputs or the targets. A batch of them is `[batch, length, *step_shape]`.

    Attributes:
        kind: `symbol`, `class_label`, `image`, `audio` or `real`; or a type of the user's own.
        vocab_size: How many ids there are; for `real`, how many numbers a step has.
        encoder: The problem's.
        is_target: Whether the model is to write it.
    """

    kind: str
    vocab_size: int
    encoder: Any
    is_target: bool

    @property
    def step_shape(self) -> tuple[int, ...]:
        return getattr(self.encoder, "step_shape", ())

    @property
    def dtype(self) -> str:
        return getattr(self.encoder, "dtype", "int32")

    @property
    def length(self) -> int | None:
        """That of every example, if they all have the same."""
        return 1 if self.kind == "class_label" else getattr(self.encoder, "length", None)

    @property
    def tokens_per_step(self) -> int:
        """For how many tokens a step counts, where it is an image or a stretch of sound."""
        return getattr(self.encoder, "_tokens_per_step", 1)

    @property
    def is_file(self) -> bool:
        """Whether a line of text stands for it by naming a file."""
        return self.kind in ("image", "audio")

    @property
    def has_end(self) -> bool:
        """Whether it is ids that end in EOS."""
        return not self.step_shape and not self.length


@dataclasses.dataclass
class ProblemHParams:
    """The features of a problem. The dictionaries have the key `targets`, and usually `inputs`.

    Attributes:
        modality: Each feature's kind, a `ModalityType`.
        vocab_size: How many ids each feature has.
        vocabulary: Each feature's encoder.
        input_space_id: The number of the input language, which `_rev` makes the target's.
        target_space_id: The number of the target language, which the Transformer embeds.
        prefix: The text that datagen put before each feature, and so the decoder must too.
        loss_multiplier: A factor on the training loss.
        augmentation: What the hparam `augmentation=default` stands for.
        packed_length: If above 0, training packs examples into rows of this length.
        tasks: For each task of a mixture, by name, its `prefix`, `rate` and `metrics`.
        temperature: Evens out the tasks' shares: each is its rate or size to the power of 1 / this.
    """

    modality: dict[str, str] = dataclasses.field(default_factory=dict)
    vocab_size: dict[str, int] = dataclasses.field(default_factory=dict)
    vocabulary: dict[str, Any] = dataclasses.field(default_factory=dict)
    input_space_id: int = 0
    target_space_id: int = 0
    prefix: dict[str, str] = dataclasses.field(default_factory=dict)
    loss_multiplier: float = 1.0
    augmentation: str = "none"
    packed_length: int = 0
    tasks: dict[str, Json] = dataclasses.field(default_factory=dict)
    temperature: float = 1.0

    def feature(self, name: str) -> Feature:
        kind = self.modality[name].partition(":")[0]
        size, encoder = self.vocab_size.get(name) or 0, self.vocabulary.get(name)
        return Feature(kind, size, encoder, name == "targets")

    @property
    def has_inputs(self) -> bool:
        return "inputs" in self.modality

    @property
    def source(self) -> str:
        """The feature that a search starts from: a language model's prompts are targets."""
        return "inputs" if self.has_inputs else "targets"

    @property
    def is_classification(self) -> bool:
        return self.feature("targets").kind == "class_label"

    @property
    def _input_weight(self) -> int:
        """The `tokens_per_step` of any inputs."""
        return self.feature("inputs").tokens_per_step if self.has_inputs else 1

    @property
    def is_searched(self) -> bool:
        """Whether the targets are written one id after another, and not predicted in one pass."""
        return not self.is_classification and not self.feature("targets").step_shape

    @property
    def _writes_steps(self) -> bool:
        """Whether the targets are numbers, some for each step of the inputs."""
        return not self.is_searched and not self.feature("targets").length

    @property
    def _forced_ids(self) -> list[int]:
        """What every target begins with, such as the code of its language."""
        return getattr(self.vocabulary.get("targets"), "start_ids", [])

    def _has_ids_of(self, other: Self) -> bool:
        """Whether each id means the same in both."""
        return (self.modality, self.vocab_size) == (other.modality, other.vocab_size) and all(
            vocabularies.have_same_ids(encoder, other.vocabulary[feature])
            for feature, encoder in self.vocabulary.items()
        )

    def _store(self, directory: Path) -> Json:
        """Writes the vocabularies into `directory`, and returns what `_load` needs."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {**fields, "vocabulary": vocabularies.store(self.vocabulary, directory, "model")}

    @classmethod
    def _load(cls, stored: Json, directory: Path, build_custom: Callable[[], Any]) -> Self:
        with manifest.interpreting(directory / "model.json"):
            manifest.check_fields(stored, cls)
            encoders = vocabularies.load(stored["vocabulary"], directory, build_custom)
            found = cls(**{**stored, "vocabulary": encoders})
            for feature in ("targets", *found.modality):
                size = found.feature(feature).vocab_size
                if feature not in encoders or not 0 <= size <= limits.VOCABULARY_ENTRIES:
                    raise ValueError(f"the {feature} have no vocabulary of {size} ids")
        return found
