"""T5's span corruption: pretraining on plain text, in which the model fills in masked spans."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.encoders import spans
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.records.steps import Sample, Step
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.text_problems import Text2SelfProblem, VocabType
from t2t_lite.data_generators.user_data.base import UserDataProblem
from t2t_lite.hparams import HParams

__all__ = ["SpanCorruption", "SpanCorruptionProblem"]


class SpanCorruptionProblem(Text2SelfProblem):
    """A span corruption problem. `generate_samples` yields `{"targets": text}`.

    Datagen masks some spans of each text, and training masks new ones each time it sees the text.
    """

    vocab_type = VocabType.SENTENCEPIECE
    additional_reserved_tokens = tuple(spans.SENTINELS)
    augmentation = "fresh_spans"
    #: The fraction of tokens that are masked, and the mean number of tokens in a span.
    noise_density, mean_span_length = 0.15, 3.0

    def _steps(self, encoders: Mapping[str, Any]) -> list[Step]:
        return [*super()._steps(encoders), self._corruption(encoders)]

    def _corruption(self, encoders: Mapping[str, Any]) -> Step:
        sentinels, seed = spans.sentinels(encoders["targets"]), np.random.randint(2**31)
        return functools.partial(
            _corrupt, self.noise_density, self.mean_span_length, sentinels, seed
        )

    def _settings(self) -> str:
        return f"{super()._settings()} {self.noise_density} {self.mean_span_length}"

    def hparams(self, defaults: ProblemHParams, model_hparams: HParams | None) -> None:
        super().hparams(defaults, model_hparams)
        tables: list[dict] = [defaults.modality, defaults.vocab_size, defaults.vocabulary]
        for by_feature in tables:
            by_feature["inputs"] = by_feature["targets"]


def _corrupt(
    density: float, mean_length: float, sentinels: list[int], seed: int, example: Sample
) -> Sample | Dropped:
    ids = example["targets"][:-1]
    if len(ids) < 2 or not set(sentinels).isdisjoint(ids):
        return Dropped("too_short" if len(ids) < 2 else "reserved_token")
    counts = spans.counts(len(ids), density, mean_length, len(sentinels))
    inputs, targets = spans.corrupt(ids, *counts, sentinels, np.random.default_rng([seed, *ids]))
    return {**example, "inputs": inputs, "targets": targets}


@registry.register_problem
class SpanCorruption(SpanCorruptionProblem, UserDataProblem):
    """Span corruption of a user's own text. Each split is a `TargetsFile`."""

    _data_flags = "--train_targets"
