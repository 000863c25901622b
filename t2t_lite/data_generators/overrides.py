"""Datagen's flags that replace a text problem's own settings."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from t2t_lite import limits
from t2t_lite.data_generators.encoders import extension, vocabularies
from t2t_lite.data_generators.media_problems import modality_of
from t2t_lite.data_generators.problem import DatasetSplit, ModalityType, Problem
from t2t_lite.data_generators.records import beam_runner
from t2t_lite.data_generators.sources.drop_log import Dropped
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
        changed = problem._for_one_run()
        if self.vocab_from is not None:
            encoders, prefix = self._of_model(ModelDir(self.vocab_from), problem)
            changed._borrow(encoders)
        self._check_obeyed(changed)
        self._check(changed, data_dir)
        given: dict[str, Any] = {
            "vocab_type": self.vocab_type,
            "approx_vocab_size": self.approx_vocab_size,
            "_max_sample_length": self.max_length,
            "inputs_prefix": self.inputs_prefix,
            "max_length_ratio": self.max_length_ratio,
            "drop_duplicates": self.drop_duplicates,
            "drop_copies": self.drop_copies,
            "_beam_options": self.beam_pipeline_options,
        }
        settings: dict[str, Any] = {name: v for name, v in given.items() if v is not None}
        if self.vocab_type == VocabType.TOKEN:
            settings["oov_token"] = problem.oov_token or "<UNK>"
        if self.vocab_from is not None:
            if not problem.has_inputs or any(task.prefix for task in getattr(problem, "tasks", ())):
                prefix = ""  # The model's own would have no place, or would stand before a task's.
            settings.setdefault("inputs_prefix", problem.inputs_prefix or prefix)
            prefixes = {"inputs": settings["inputs_prefix"], "targets": problem.targets_prefix}
            texts = _training_texts(changed, prefixes, data_dir, tmp_dir)
            encoders = self._of_text(encoders, changed, texts)
            encoders |= changed._other_encoders(data_dir)
            settings["feature_encoders"] = lambda self, data_dir: encoders
        cls = type(problem)
        changed.__class__ = type(cls.__name__, (cls,), {**settings, "name": problem.name})
        return changed

    def _check_obeyed(self, problem: Text2TextProblem) -> None:
        """Refuses what the problem's own code may pass over, while the manifest records it."""
        writes = type(problem).generate_data is not Text2TextProblem.generate_data
        names = []
        if writes or problem._has_users("generate_encoded_samples"):
            names += ["max_length", "inputs_prefix"] + ["vocab_from"] * bool(problem._text_features)
        if writes:
            names += ["max_length_ratio", "drop_duplicates", "drop_copies", "beam_pipeline_options"]
        for name in names:
            if getattr(self, name) not in (None, False):
                work = "writes its shards" if writes else "encodes its samples"
                raise UserError(f"{problem.name} {work} by itself. Drop --{name}.")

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

    def _of_text(
        self, encoders: Mapping[str, Any], problem: Text2TextProblem, texts: Iterator[Sample]
    ) -> dict[str, Any]:
        """The model's encoders for those features that the problem has as text."""
        text = {feature: encoders[feature] for feature in problem._text_features}
        for feature, encoder in text.items():
            if modality_of(encoder) != ModalityType.SYMBOL:
                raise UserError(
                    f"The {feature} are text, and those of {self.vocab_from} are not. Drop "
                    "--vocab_from, or give it a model of text."
                )
        if self.add_pieces and not text:
            raise UserError(f"{problem.name} has no text. Drop --add_pieces.")
        return extension.extended_for(text, texts, self.add_pieces or 0) if text else {}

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


def _training_texts(
    problem: Text2TextProblem, prefixes: Mapping[str, str], data_dir: str, tmp_dir: str
) -> Iterator[Sample]:
    features = problem._text_features
    for sample in problem.generate_samples(data_dir, tmp_dir, DatasetSplit.TRAIN):
        if not isinstance(sample, Dropped):
            yield {name: prefixes[name] + problem._text(sample, name) for name in features}
