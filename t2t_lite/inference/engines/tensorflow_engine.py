"""Runs a model on ids or arrays: compiled once, in batches of like length, on every core."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from t2t_lite.decoding.greedy import Draws
from t2t_lite.errors import UserError
from t2t_lite.inference.engines.engine import Hypothesis
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.layers import side_outputs
from t2t_lite.metrics.tokens import TokenScores
from t2t_lite.models.building import compiled
from t2t_lite.models.replicas import Replicas
from t2t_lite.models.signatures import signature
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline import batching
from t2t_lite.special_tokens import EOS_ID

__all__: list[str] = []

# A search's memory goes to its inputs' vectors and to the logits of one step.
_INPUT_NUMBERS_PER_SEARCH = 1 << 22
_LOGITS_PER_SEARCH = 1 << 24
_MOST_TOKENS_PER_SEARCH = 8192
_MOST_ROWS_PER_SEARCH = 256
_TOKENS_PER_JUDGEMENT = 1024  # Each has a row of logits.
_MOST_GRAPHS_KEPT = 16

_Result = TypeVar("_Result")


def in_the_graph(settings: DecodeSettings) -> dict[str, Any]:
    """The arguments of `T2TModel.infer` for whose every value there is another graph."""
    names = "beam_size", "beam_rule", "min_length", "max_length", "no_repeat_ngram_size"
    return {name: getattr(settings, name) for name in names} | {"top_beams": settings._searched}


class TensorFlowEngine:
    """An `Engine`. If it `is_autoregressive`, it judges as `T2TModel.eval_autoregressive` does."""

    def __init__(self, model: T2TModel, is_autoregressive: bool = False) -> None:
        self._model, self._is_autoregressive = model, is_autoregressive
        self.problem, self.hparams = model.problem_hparams, model.hparams
        self.replicas = Replicas()
        self._source = self.problem.source
        self._graph = functools.lru_cache(_MOST_GRAPHS_KEPT)(self._compile_search)

    def describe(self) -> str:
        return self.replicas.describe(self._model.compute_dtype)

    def search(
        self,
        rows: Sequence[Any],
        settings: DecodeSettings,
        extra_length: int,
        keys: Sequence[tuple[int, int]] | None = None,
        prefixes: Sequence[Sequence[int]] | None = None,
    ) -> list[list[Hypothesis]]:
        settings = settings._for_model(self.hparams)
        graph = self._graph(bool(settings.temperature), bool(prefixes), **in_the_graph(settings))
        all_keys = np.array(keys or [(0, place) for place in range(len(rows))], np.int32)
        draws = (
            np.float32(settings.temperature),
            np.int32(settings.top_k),
            np.float32(settings.top_p),
        )
        scalars = np.int32(extra_length), np.float32(settings.alpha), *draws

        def run(places: list[int]) -> list[list[Hypothesis]]:
            batch = batching.pad([{self._source: rows[place]} for place in places])
            if prefixes:  # Padding makes zeros, and a search takes -1.
                shifted = [{"ids": np.add(prefixes[place], 1)} for place in places]
                batch["prefixes"] = batching.pad(shifted)["ids"] - 1
            ids, scores = graph(batch | {"keys": all_keys[places]}, *scalars)
            steps = [len(rows[place]) for place in places]
            return list(map(self.hypotheses, ids.numpy().tolist(), scores.numpy().tolist(), steps))

        lengths = [self._tokens({self._source: row}) for row in rows]
        if fixed := self.problem.feature("targets").length:
            lengths = [max(length, fixed) for length in lengths]
        depth, size = self._model.hparams.hidden_size, self._model.target_modality.vocab_size
        most_tokens = min(_INPUT_NUMBERS_PER_SEARCH // depth, _MOST_TOKENS_PER_SEARCH)
        most_rows = min(_LOGITS_PER_SEARCH // (settings.beam_size * size), _MOST_ROWS_PER_SEARCH)
        return self._in_batches(run, lengths, most_tokens, settings.batch_size or most_rows)

    def _compile_search(self, samples: bool, has_prefixes: bool, **options: Any) -> Callable:
        def search(features: dict, extra_length: tf.Tensor, alpha: tf.Tensor, *draws: Any) -> tuple:
            how = Draws(*draws) if samples else self._model._greedily
            found = self._model.infer(features, extra_length, alpha=alpha, draws=how, **options)
            if options["top_beams"] == 1:
                return found["outputs"][:, None], found["scores"][:, None]
            return found["outputs"], found["scores"]

        features = signature(self.problem, [self._source])
        features["keys"] = tf.TensorSpec([None, 2], tf.int32)
        if has_prefixes:
            features["prefixes"] = tf.TensorSpec([None, None], tf.int32)
        whole, real = tf.TensorSpec([], tf.int32), tf.TensorSpec([])
        return compiled(self._model, search, features, whole, real, real, whole, real)

    def hypotheses(self, beams: list[list], scores: list[float], steps: int) -> list[Hypothesis]:
        """What one row of `T2TModel.infer` means, for an input of so many steps."""
        targets = self.problem.feature("targets")
        found: list[Hypothesis] = []
        for ids, score in zip(beams, scores, strict=True):
            if found and score == -math.inf:
                break
            if not targets.has_eos:
                found.append(Hypothesis(ids[: targets.length or steps], score, False))
            else:
                written = ids[: ids.index(EOS_ID)] if EOS_ID in ids else ids
                found.append(Hypothesis([i for i in written if i], score, EOS_ID not in ids))
        return found

    def score(self, examples: Sequence[Mapping[str, Any]]) -> list[TokenScores]:
        judge = self._judge

        def run(places: list[int]) -> list[TokenScores]:
            batch = batching.pad([examples[place] for place in places])
            log_probs, ranks, masks = (result.numpy() for result in judge(batch))
            return [
                TokenScores(p[m], r[m]) for p, r, m in zip(log_probs, ranks, masks, strict=True)
            ]

        lengths = list(map(self._tokens, examples))
        return self._in_batches(run, lengths, _TOKENS_PER_JUDGEMENT, _TOKENS_PER_JUDGEMENT)

    @functools.cached_property
    def _judge(self) -> Callable:
        def judge(batch: dict) -> tuple:
            run = self._model.eval_autoregressive if self._is_autoregressive else self._model
            logits, _ = run(batch)
            judged = self._model.target_modality.judge(logits, batch["targets"])
            return *judged, self._model._mask("targets", batch)

        return compiled(self._model, judge, signature(self.problem, self.problem.modality))

    def attend(self, example: Mapping[str, Any]) -> np.ndarray:
        return self._attend(batching.pad([example])).numpy()

    @functools.cached_property
    def _attend(self) -> Callable:
        def attend(batch: dict) -> tf.Tensor:
            with side_outputs.collected() as side:
                self._model(batch)
            if len({weights.shape[1] for weights in side.attention}) != 1:
                raise UserError(
                    "Attention is shown for a Transformer with an encoder, and no other."
                )
            return tf.cast(tf.stack(side.attention)[:, 0], tf.float32)

        return compiled(self._model, attend, signature(self.problem, self.problem.modality))

    def _tokens(self, example: Mapping[str, Any]) -> int:
        """The length of the longer side, where an image counts for its size."""
        return max(len(x) * self.problem.feature(f).tokens_per_step for f, x in example.items())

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
