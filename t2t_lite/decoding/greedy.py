"""Greedy search, and sampling with a temperature, top-k and top-p (nucleus)."""

from typing import Any, NamedTuple

import tensorflow as tf

from t2t_lite.decoding.search import Choice, Hypotheses, append_ids, is_eos

__all__ = ["Draws", "SamplingConfig"]


class GreedySearch:
    """Takes the most likely token at each step. The score is the plain log-probability."""

    width = 1

    def start(self, limits: tf.Tensor) -> Hypotheses:
        batch = tf.size(limits)
        return {
            "ids": tf.zeros([batch, 1, tf.reduce_max(limits)], tf.int32),
            "scores": tf.zeros([batch, 1]),
        }

    def choose(self, record: Hypotheses, log_probs: tf.Tensor, lengths: tf.Tensor) -> Choice:
        ids = self._next_ids(record, log_probs[:, 0], lengths)[:, None]
        record = {
            **record,
            "ids": append_ids(record["ids"], ids, lengths),
            "scores": record["scores"] + tf.gather(log_probs[:, 0], ids, batch_dims=1),
        }
        return Choice(record, ids, None, is_eos(ids, lengths)[:, 0])

    def _next_ids(self, record: Hypotheses, log_probs: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        return tf.math.top_k(log_probs).indices[:, 0]

    def live_ids(self, record: Hypotheses) -> tf.Tensor:
        return record["ids"]

    def result(self, record: Hypotheses) -> tuple[tf.Tensor, tf.Tensor]:
        return record["ids"], record["scores"]


class SamplingConfig(NamedTuple):
    """How to sample tokens. Each is a number or a tensor; see `DecodeSettings`."""

    temperature: Any = 1.0
    top_k: Any = 0
    top_p: Any = 1.0


Draws = SamplingConfig  # The first release's name.


class Sampling(GreedySearch):
    """Samples each token from the model's distribution, as reshaped by `config`.

    Args:
        keys: `[B, 2]` random seeds. A row's samples depend on its seed alone, not on its batch.
    """

    def __init__(self, config: SamplingConfig, keys: tf.Tensor) -> None:
        self._config = config
        self._keys = keys

    def start(self, limits: tf.Tensor) -> Hypotheses:
        shape = [tf.reduce_max(limits)]
        uniforms = tf.map_fn(
            lambda key: tf.random.stateless_uniform(shape, key, alg="philox"),
            self._keys,
            fn_output_signature=tf.float32,
        )
        return {**super().start(limits), "uniforms": uniforms}

    def _next_ids(self, record: Hypotheses, log_probs: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        temperature, k, p = self._config
        probs = tf.nn.softmax(log_probs / temperature)
        is_filtered = tf.greater(k, 0) | tf.less(p, 1.0)
        kept = tf.cond(is_filtered, lambda: _top_k_top_p(probs, k, p), lambda: probs)
        cumulative = tf.cumsum(tf.ensure_shape(kept, probs.shape), 1)
        uniforms = tf.gather(record["uniforms"], tf.maximum(lengths - 1, 0)[:, None], batch_dims=1)
        # `1 - uniforms` is never 0, so an id without probability is never found.
        return tf.searchsorted(cumulative, (1 - uniforms) * cumulative[:, -1:])[:, 0]


def _top_k_top_p(probs: tf.Tensor, k: Any, p: Any) -> tf.Tensor:
    """Zeroes the probabilities outside the top k and top p. Ties with the last one are kept."""
    size = tf.shape(probs)[1]
    best = tf.math.top_k(probs, tf.where(k > 0, tf.minimum(k, size), size)).values
    is_needed = tf.cumsum(best, 1, exclusive=True) <= p * tf.reduce_sum(best, 1, keepdims=True)
    least = tf.reduce_min(tf.where(is_needed, best, 1.0), 1, keepdims=True)
    return tf.where(probs >= least, probs, 0.0)
