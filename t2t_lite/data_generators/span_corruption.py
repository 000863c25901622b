"""Pretraining on plain text: the model fills in spans that have been cut out."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.encoders import spans
from t2t_lite.data_generators.own_data import OwnData
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.records.steps import Sample, Step
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.text_problems import Text2SelfProblem, VocabType
from t2t_lite.hparams import HParams

__all__ = ["SpanCorruption", "SpanCorruptionProblem"]


class SpanCorruptionProblem(Text2SelfProblem):
    """`generate_samples` yields `{"targets": text}`, as for a language model.

    Datagen hides some spans of each text, and training hides others each time it meets the text.
    """

    vocab_type = VocabType.SENTENCEPIECE
    additional_reserved_tokens = tuple(spans.SENTINELS)
    augmentation = "fresh_spans"
    #: The share of the ids that is hidden, and how many of them make a span on average.
    noise_density, mean_span_length = 0.15, 3.0

    def _steps(self, encoders: Mapping[str, Any]) -> list[Step]:
        return [*super()._steps(encoders), self._corruption(encoders)]

    def _corruption(self, encoders: Mapping[str, Any]) -> Step:
        marks, seed = spans.sentinels(encoders["targets"]), np.random.randint(2**31)
        return functools.partial(_corrupted, self.noise_density, self.mean_span_length, marks, seed)

    def _settings(self) -> str:
        return f"{super()._settings()} {self.noise_density} {self.mean_span_length}"

    def hparams(self, defaults: ProblemHParams, model_hparams: HParams | None) -> None:
        super().hparams(defaults, model_hparams)
        tables: list[dict] = [defaults.modality, defaults.vocab_size, defaults.vocabulary]
        for by_feature in tables:
            by_feature["inputs"] = by_feature["targets"]


def _corrupted(
    density: float, mean_length: float, marks: list[int], seed: int, example: Sample
) -> Sample | Dropped:
    ids = example["targets"][:-1]
    if len(ids) < 2 or not set(marks).isdisjoint(ids):
        return Dropped("too_short" if len(ids) < 2 else "reserved_token")
    counts = spans.counts(len(ids), density, mean_length, len(marks))
    inputs, targets = spans.corrupted(ids, *counts, marks, np.random.default_rng([seed, *ids]))
    return {**example, "inputs": inputs, "targets": targets}


@registry.register_problem
class SpanCorruption(SpanCorruptionProblem, OwnData):
    """The same on a user's own text, each split a `TargetsFile`."""

    _flags = "--train_targets"
