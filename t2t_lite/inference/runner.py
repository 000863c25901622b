"""Runs a model on ids or arrays: compiled once, in batches of like length, on every core."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from t2t_lite.data_generators.text_encoder import EOS_ID
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.metrics.tokens import Judged
from t2t_lite.models.building import compiled
from t2t_lite.models.replicas import Replicas
from t2t_lite.models.signatures import signature
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline import batching

__all__: list[str] = []

# A search's memory goes to its inputs' vectors and to the logits of one step.
_INPUT_NUMBERS_PER_SEARCH = 1 << 22
_LOGITS_PER_SEARCH = 1 << 24
_MOST_TOKENS_PER_SEARCH = 8192
_MOST_ROWS_PER_SEARCH = 256
_TOKENS_PER_JUDGEMENT = 1024  # Each has a row of logits.
_NOT_IN_THE_GRAPH: dict[str, Any] = {"alpha": 0, "extra_length": 0, "batch_size": 1}

_Result = TypeVar("_Result")


class Hypothesis(NamedTuple):
    """One output of a search. It `is_cut` if it met the length limit before it had ended."""

    ids: list[Any]
    score: float
    is_cut: bool


class Runner:
    """Results come in the order of the examples, and do not depend on how those are batched."""

    def __init__(self, model: T2TModel) -> None:
        self._model = model
        self.replicas = Replicas()
        self._source = "inputs" if model.problem_hparams.has_inputs else "targets"
        self._problem = model.problem_hparams
        self._searches: dict[DecodeSettings, Callable] = {}

    def search(
        self,
        rows: Sequence[Any],
        settings: DecodeSettings,
        extra_length: int,
        keys: Sequence[tuple[int, int]] | None = None,
    ) -> list[list[Hypothesis]]:
        """The best outputs for each input, or each prompt. `keys` seed a model that samples."""
        settings = settings._for_model(self._model.hparams)
        shape = dataclasses.replace(settings, **_NOT_IN_THE_GRAPH)
        if shape not in self._searches:
            self._searches[shape] = self._compile_search(shape)
        all_keys = np.array(keys or [(0, place) for place in range(len(rows))], np.int32)
        scalars = np.int32(extra_length), np.float32(settings.alpha)

        def run(places: list[int]) -> list[list[Hypothesis]]:
            batch = batching.pad([{self._source: rows[place]} for place in places])
            ids, scores = self._searches[shape](batch | {"keys": all_keys[places]}, *scalars)
            steps = [len(rows[place]) for place in places]
            return list(map(self._hypotheses, ids.numpy().tolist(), scores.numpy().tolist(), steps))

        lengths = [self._tokens({self._source: row}) for row in rows]
        if fixed := self._problem.feature("targets").length:
            lengths = [max(length, fixed) for length in lengths]
        depth, size = self._model.hparams.hidden_size, self._model.target_modality.vocab_size
        most_tokens = min(_INPUT_NUMBERS_PER_SEARCH // depth, _MOST_TOKENS_PER_SEARCH)
        most_rows = min(_LOGITS_PER_SEARCH // (settings.beam_size * size), _MOST_ROWS_PER_SEARCH)
        return self._in_batches(run, lengths, most_tokens, settings.batch_size or most_rows)

    def _compile_search(self, settings: Any) -> Callable:
        beam_size, top_beams = (
            settings.beam_size,
            settings.beam_size if settings.return_beams else 1,
        )
        names = "beam_rule", "min_length", "max_length", "no_repeat_ngram_size"
        options = {name: getattr(settings, name) for name in names}

        def search(features: dict, extra_length: tf.Tensor, alpha: tf.Tensor) -> tuple:
            found = self._model.infer(
                features, extra_length, beam_size, top_beams, alpha, **options
            )
            if top_beams == 1:
                return found["outputs"][:, None], found["scores"][:, None]
            return found["outputs"], found["scores"]

        features = signature(self._problem, [self._source])
        features["keys"] = tf.TensorSpec([None, 2], tf.int32)
        scalars = tf.TensorSpec([], tf.int32), tf.TensorSpec([])
        return compiled(self._model, search, features, *scalars)

    def _hypotheses(self, beams: list[list], scores: list[float], steps: int) -> list[Hypothesis]:
        targets = self._problem.feature("targets")
        found: list[Hypothesis] = []
        for ids, score in zip(beams, scores, strict=True):
            if found and score == -math.inf:
                break
            if not targets.has_end:
                found.append(Hypothesis(ids[: targets.length or steps], score, False))
            else:
                written = ids[: ids.index(EOS_ID)] if EOS_ID in ids else ids
                found.append(Hypothesis([i for i in written if i], score, EOS_ID not in ids))
        return found

    def judge(self, examples: Sequence[Mapping[str, Any]]) -> list[Judged]:
        """How likely the model finds each example's targets."""
        judge = self._judge

        def run(places: list[int]) -> list[Judged]:
            batch = batching.pad([examples[place] for place in places])
            log_probs, ranks, masks = (result.numpy() for result in judge(batch))
            return [Judged(p[m], r[m]) for p, r, m in zip(log_probs, ranks, masks, strict=True)]

        lengths = list(map(self._tokens, examples))
        return self._in_batches(run, lengths, _TOKENS_PER_JUDGEMENT, _TOKENS_PER_JUDGEMENT)

    @functools.cached_property
    def _judge(self) -> Callable:
        def judge(batch: dict) -> tuple:
            logits, _ = self._model(batch)
            judged = self._model.target_modality.judge(logits, batch["targets"])
            return *judged, self._model._mask("targets", batch)

        return compiled(self._model, judge, signature(self._problem, self._problem.modality))

    def _tokens(self, example: Mapping[str, Any]) -> int:
        """The length of the longer side, where an image counts for its size."""
        encoders = self._problem.vocabulary
        return max(
            len(x) * getattr(encoders.get(f), "tokens_per_step", 1) for f, x in example.items()
        )

    def _in_batches(
        self,
        run: Callable[[list[int]], list[_Result]],
        lengths: Sequence[int],
        most_tokens: int,
        most_rows: int,
    ) -> list[_Result]:
        batches = batching.by_length(lengths, most_tokens, most_rows, self.replicas.count)
        results: dict[int, _Result] = {}
        for places, found in zip(batches, self.replicas.map(run, batches), strict=True):
            results.update(zip(places, found, strict=True))
        return [results[place] for place in range(len(lengths))]
