"""What a model must know of a problem."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from t2t_lite.data_generators import vocabularies
from t2t_lite.store.manifest import Json

__all__ = ["ModalityType", "ProblemHParams"]


class ModalityType:
    """The registered names of the built-in modalities."""

    SYMBOL = "symbol:default"
    CLASS_LABEL = "class_label:default"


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
    """

    modality: dict[str, str] = dataclasses.field(default_factory=dict)
    vocab_size: dict[str, int] = dataclasses.field(default_factory=dict)
    vocabulary: dict[str, Any] = dataclasses.field(default_factory=dict)
    input_space_id: int = 0
    target_space_id: int = 0
    prefix: dict[str, str] = dataclasses.field(default_factory=dict)
    loss_multiplier: float = 1.0

    @property
    def has_inputs(self) -> bool:
        return "inputs" in self.modality

    @property
    def is_classification(self) -> bool:
        return self.modality["targets"].partition(":")[0] == "class_label"

    @property
    def forced_ids(self) -> list[int]:
        """What every target begins with, such as the code of its language."""
        return getattr(self.vocabulary.get("targets"), "start_ids", [])

    def has_ids_of(self, other: Self) -> bool:
        """Whether each id means the same in both."""
        return (self.modality, self.vocab_size) == (other.modality, other.vocab_size) and all(
            vocabularies.have_same_ids(encoder, other.vocabulary[feature])
            for feature, encoder in self.vocabulary.items()
        )

    def store(self, directory: Path) -> Json:
        """Writes the vocabularies into `directory`, and returns what `load` needs."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {**fields, "vocabulary": vocabularies.store(self.vocabulary, directory, "model")}

    @classmethod
    def load(cls, stored: Json, directory: Path, build_custom: Callable[[], Any]) -> Self:
        encoders = vocabularies.load(stored["vocabulary"], directory, build_custom)
        return cls(**{**stored, "vocabulary": encoders})
