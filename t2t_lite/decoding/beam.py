"""T2T's beam search."""

import dataclasses

import tensorflow as tf

from t2t_lite.decoding.search import EOS_ID, Choice, Hypotheses, write

__all__: list[str] = []

_EMPTY = float("-inf")


@dataclasses.dataclass
class BeamSearch:
    """Keeps the `width` best live hypotheses, and the `width` best finished ones.

    A finished hypothesis of t ids, EOS included, scores its log-probability divided by
    `((5 + t) / 6) ** alpha`. A row ends when no live hypothesis could still beat its best
    finished one or, without `stop_early`, its worst. A row in which nothing finished returns its
    live hypotheses, with their plain log-probabilities.
    """

    width: int
    alpha: float | tf.Tensor = 0.0
    stop_early: bool = True

    def start(self, limits: tf.Tensor) -> Hypotheses:
        batch = tf.size(limits)
        no_ids = tf.zeros([batch, self.width, tf.reduce_max(limits)], tf.int32)
        return {
            "live_ids": no_ids,
            "live_log_probs": tf.one_hot(tf.zeros_like(limits), self.width, 0.0, _EMPTY),
            "finished_ids": no_ids,
            "finished_scores": tf.fill([batch, self.width], _EMPTY),
            "largest_penalty": self._penalty(limits),
        }

    def choose(self, record: Hypotheses, log_probs: tf.Tensor, lengths: tf.Tensor) -> Choice:
        # Of the best 2K extensions at most K end in EOS, so K can always stay alive.
        batch, size = tf.shape(log_probs)[0], tf.shape(log_probs)[2]
        extended = tf.reshape(record["live_log_probs"][:, :, None] + log_probs, [batch, -1])
        totals, places = tf.math.top_k(extended, 2 * self.width)
        parents, ids = places // size, places % size
        sequences = write(_pick(record["live_ids"], parents), ids, lengths)
        ends = tf.equal(ids, EOS_ID)

        live_log_probs, live = tf.math.top_k(tf.where(ends, _EMPTY, totals), self.width)
        scores = tf.where(ends, totals / self._penalty(lengths)[:, None], _EMPTY)
        contenders = tf.concat([record["finished_scores"], scores], 1)
        finished_scores, finished = tf.math.top_k(contenders, self.width)

        to_beat = finished_scores[:, 0 if self.stop_early else -1]
        done = to_beat > live_log_probs[:, 0] / record["largest_penalty"]
        record = {
            **record,
            "live_ids": _pick(sequences, live),
            "live_log_probs": live_log_probs,
            "finished_ids": _pick(tf.concat([record["finished_ids"], sequences], 1), finished),
            "finished_scores": finished_scores,
        }
        return Choice(record, _pick(ids, live), _pick(parents, live), done)

    def result(self, record: Hypotheses) -> tuple[tf.Tensor, tf.Tensor]:
        has_finished = record["finished_scores"][:, :1] > _EMPTY
        scores = tf.where(has_finished, record["finished_scores"], record["live_log_probs"])
        ids = tf.where(has_finished[:, :, None], record["finished_ids"], record["live_ids"])
        return tf.where((scores > _EMPTY)[:, :, None], ids, 0), scores

    def _penalty(self, lengths: tf.Tensor) -> tf.Tensor:
        return tf.pow((5.0 + tf.cast(tf.maximum(lengths, 0), tf.float32)) / 6.0, self.alpha)


def _pick(by_beam: tf.Tensor, beams: tf.Tensor) -> tf.Tensor:
    return tf.gather(by_beam, beams, batch_dims=1)
