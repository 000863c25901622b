"""Searches that follow one hypothesis: the likeliest id at each step, or a random one."""

from typing import Any, NamedTuple

import tensorflow as tf

from t2t_lite.decoding.search import Choice, Hypotheses, is_end, write

__all__ = ["Draws"]


class GreedySearch:
    """Takes the likeliest id at each step. The score is the plain log-probability."""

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
            "ids": write(record["ids"], ids, lengths),
            "scores": record["scores"] + tf.gather(log_probs[:, 0], ids, batch_dims=1),
        }
        return Choice(record, ids, None, is_end(ids, lengths)[:, 0])

    def _next_ids(self, record: Hypotheses, log_probs: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        return tf.math.top_k(log_probs).indices[:, 0]

    def written(self, record: Hypotheses) -> tf.Tensor:
        return record["ids"]

    def result(self, record: Hypotheses) -> tuple[tf.Tensor, tf.Tensor]:
        return record["ids"], record["scores"]


class Draws(NamedTuple):
    """How to draw ids. Each is a number or a tensor; see `DecodeSettings`."""

    temperature: Any = 1.0
    top_k: Any = 0
    top_p: Any = 1.0


class Sampling(GreedySearch):
    """Draws each id from the model's distribution, reshaped as `draws` says.

    Args:
        keys: `[B, 2]` integers. A row's draws depend on its key alone, not on its batch.
    """

    def __init__(self, draws: Draws, keys: tf.Tensor) -> None:
        self._draws = draws
        self._keys = keys

    def start(self, limits: tf.Tensor) -> Hypotheses:
        shape = [tf.reduce_max(limits)]
        draws = tf.map_fn(
            lambda key: tf.random.stateless_uniform(shape, key, alg="philox"),
            self._keys,
            fn_output_signature=tf.float32,
        )
        return {**super().start(limits), "draws": draws}

    def _next_ids(self, record: Hypotheses, log_probs: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        temperature, k, p = self._draws
        probs = tf.nn.softmax(log_probs / temperature)
        is_narrowed = tf.greater(k, 0) | tf.less(p, 1.0)
        kept = tf.cond(is_narrowed, lambda: _likeliest(probs, k, p), lambda: probs)
        cumulative = tf.cumsum(tf.ensure_shape(kept, probs.shape), 1)
        draws = tf.gather(record["draws"], tf.maximum(lengths - 1, 0)[:, None], batch_dims=1)
        # `1 - draws` is never 0, so an id without probability is never found.
        return tf.searchsorted(cumulative, (1 - draws) * cumulative[:, -1:])[:, 0]


def _likeliest(probs: tf.Tensor, k: Any, p: Any) -> tf.Tensor:
    """The others become 0, unless they tie with the last that is kept."""
    size = tf.shape(probs)[1]
    best = tf.math.top_k(probs, tf.where(k > 0, tf.minimum(k, size), size)).values
    is_needed = tf.cumsum(best, 1, exclusive=True) <= p * tf.reduce_sum(best, 1, keepdims=True)
    least = tf.reduce_min(tf.where(is_needed, best, 1.0), 1, keepdims=True)
    return tf.where(probs >= least, probs, 0.0)
