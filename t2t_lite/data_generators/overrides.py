"""Datagen's flags that replace a text problem's own settings."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

from t2t_lite import limits
from t2t_lite.data_generators.encoders import extension, vocabularies
from t2t_lite.data_generators.media_problems import MediaProblem
from t2t_lite.data_generators.problem import DatasetSplit, Problem
from t2t_lite.data_generators.shards import beam_runner
from t2t_lite.data_generators.shards.account import Dropped
from t2t_lite.data_generators.text_problems import VOCAB_TYPES, Sample, Text2TextProblem, VocabType
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir

__all__: list[str] = []


@dataclasses.dataclass(frozen=True)
class Overrides:
    """The keywords of `datagen.generate`, which says what each means."""

    vocab_type: str | None = None
    approx_vocab_size: int | None = None
    max_length: int | None = None
    inputs_prefix: str | None = None
    vocab_from: StrPath | None = None
    add_pieces: int | None = None
    source_language: str | None = None
    target_language: str | None = None
    max_length_ratio: float | None = None
    drop_duplicates: bool | None = None
    drop_copies: bool | None = None
    beam_pipeline_options: str | None = None

    def _applied_to(self, problem: Problem, data_dir: str, tmp_dir: str) -> Any:
        """A copy of the problem, of a subclass in which these replace its own settings."""
        if self == Overrides():
            return problem
        if not isinstance(problem, Text2TextProblem):
            raise UserError(f"{problem.name} is no text problem. Drop the flags about its text.")
        changed = copy.copy(problem)
        if self.vocab_from is not None:
            encoders, prefix = self._of_model(ModelDir(self.vocab_from), problem)
            changed._borrow(encoders)
        self._check(changed, data_dir)
        given: dict[str, Any] = {
            "vocab_type": self.vocab_type,
            "approx_vocab_size": self.approx_vocab_size,
            "_max_sample_length": self.max_length,
            "inputs_prefix": self.inputs_prefix,
        }
        of_writing = {
            "max_length_ratio": self.max_length_ratio,
            "drop_duplicates": self.drop_duplicates,
            "drop_copies": self.drop_copies,
            "_beam_options": self.beam_pipeline_options,
        }
        has_own_way = type(problem).generate_data is not Text2TextProblem.generate_data
        if has_own_way and any(of_writing.values()):
            raise UserError(f"{problem.name} writes its shards by itself. Drop filters and Beam.")
        given |= of_writing
        settings: dict[str, Any] = {name: v for name, v in given.items() if v is not None}
        if self.vocab_type == VocabType.TOKEN:
            settings["oov_token"] = problem.oov_token or "<UNK>"
        if self.vocab_from is not None:
            samples = _training_samples(changed, data_dir, tmp_dir)
            if text := {feature: encoders[feature] for feature in changed._text_features}:
                encoders |= extension.fitted(text, samples, self.add_pieces or 0)
            elif self.add_pieces:
                raise UserError(f"{problem.name} has no text. Drop --add_pieces.")
            encoders = {f: e for f, e in encoders.items() if f != "inputs" or problem.has_inputs}
            if isinstance(changed, MediaProblem):
                encoders |= changed.fixed_encoders()
            settings["feature_encoders"] = lambda self, data_dir: encoders
            if not problem.has_inputs or any(task.prefix for task in getattr(problem, "tasks", ())):
                prefix = ""  # The model's own would have no place, or would stand before a task's.
            settings.setdefault("inputs_prefix", problem.inputs_prefix or prefix)
        cls = type(problem)
        changed.__class__ = type(cls.__name__, (cls,), {**settings, "name": problem.name})
        return changed

    def _check(self, problem: Text2TextProblem, data_dir: str) -> None:
        if self.vocab_type is not None and self.vocab_type not in VOCAB_TYPES:
            raise UnknownNameError("vocab_type", self.vocab_type, VOCAB_TYPES)
        if (self.approx_vocab_size or 0) > limits.VOCABULARY_ENTRIES:
            raise UserError(f"--approx_vocab_size must be at most {limits.VOCABULARY_ENTRIES:,}.")
        if self.max_length_ratio is not None and not self.max_length_ratio >= 1:
            raise UserError("--max_length_ratio is of the longer side. Give 1 or more, such as 3.")
        if self.beam_pipeline_options:
            beam_runner.options(self.beam_pipeline_options)
        is_borrowed = self.vocab_from or problem.use_vocab_from_other_problem
        is_chosen = self.vocab_type or self.approx_vocab_size
        if is_chosen and (is_borrowed or not problem._learns_vocab(data_dir)):
            raise UserError(
                f"The vocabulary is fixed by {self.vocab_from or problem.name}. Drop --vocab_type "
                "and --approx_vocab_size."
            )
        if (
            self.approx_vocab_size
            and (self.vocab_type or problem.vocab_type) == VocabType.CHARACTER
        ):
            raise UserError("A character vocabulary has a fixed size. Drop --approx_vocab_size.")
        for name in ("add_pieces", "source_language", "target_language"):
            if getattr(self, name) and self.vocab_from is None:
                raise UserError(f"--{name} has no meaning without --vocab_from. Drop it.")
        if self.inputs_prefix and "inputs" not in problem._text_features:
            raise UserError(f"{problem.name} has no inputs of text. Drop --inputs_prefix.")

    def _of_model(self, model: ModelDir, problem: Problem) -> tuple[vocabularies.Encoders, str]:
        """Its encoders, and the prefix of its inputs."""
        if model.is_t2ts():
            raise UserError(f"{model.path} is Tensor2Tensor's. Run t2t-import on it first.")
        stored = model.read_settings().problem_hparams
        if any(map(vocabularies.is_custom, stored["vocabulary"].values())):
            raise UserError(f"{model.path} has an encoder class of its own. Drop --vocab_from.")
        encoders = vocabularies.load(stored["vocabulary"], model.path, dict)
        if getattr(problem, "has_inputs", True):
            encoders.setdefault("inputs", encoders["targets"])
        languages = self.source_language, self.target_language
        return vocabularies.in_languages(encoders, *languages), stored["prefix"].get("inputs", "")


def _training_samples(problem: Text2TextProblem, data_dir: str, tmp_dir: str) -> Iterator[Sample]:
    samples = problem.generate_samples(data_dir, tmp_dir, DatasetSplit.TRAIN)
    yield from (sample for sample in samples if not isinstance(sample, Dropped))
