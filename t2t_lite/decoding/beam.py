"""Beam search, with the rules of Tensor2Tensor or of `transformers`."""

import dataclasses

import tensorflow as tf

from t2t_lite.decoding.search import Choice, Hypotheses, append_ids, is_eos
from t2t_lite.decoding.top_k import best_extensions, gather_rows
from t2t_lite.errors import UnknownNameError

_EMPTY = float("-inf")


@dataclasses.dataclass
class BeamSearch:
    """Keeps the `width` best live hypotheses, and the `width` best finished ones.

    A finished hypothesis of t tokens, EOS included, scores its log-probability divided by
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
        so_far = record["live_log_probs"]
        totals, parents, ids = best_extensions(so_far, log_probs, 2 * self.width)
        sequences = append_ids(gather_rows(record["live_ids"], parents), ids, lengths)
        ends = is_eos(ids, lengths)

        live_log_probs, live = tf.math.top_k(tf.where(ends, _EMPTY, totals), self.width)
        scores = tf.where(self._may_finish(ends), totals / self._penalty(lengths)[:, None], _EMPTY)
        candidates = tf.concat([record["finished_scores"], scores], 1)
        finished_scores, finished = tf.math.top_k(candidates, self.width)

        record = {
            **record,
            "live_ids": gather_rows(sequences, live),
            "live_log_probs": live_log_probs,
            "finished_ids": gather_rows(
                tf.concat([record["finished_ids"], sequences], 1), finished
            ),
            "finished_scores": finished_scores,
        }
        return Choice(
            record, gather_rows(ids, live), gather_rows(parents, live), self._done(record, lengths)
        )

    def live_ids(self, record: Hypotheses) -> tf.Tensor:
        return record["live_ids"]

    def result(self, record: Hypotheses) -> tuple[tf.Tensor, tf.Tensor]:
        has_finished = record["finished_scores"][:, :1] > _EMPTY
        scores = tf.where(has_finished, record["finished_scores"], record["live_log_probs"])
        ids = tf.where(has_finished[:, :, None], record["finished_ids"], record["live_ids"])
        return tf.where((scores > _EMPTY)[:, :, None], ids, 0), scores

    def _penalty(self, lengths: tf.Tensor) -> tf.Tensor:
        return tf.pow((5.0 + tf.cast(tf.maximum(lengths, 0), tf.float32)) / 6.0, self.alpha)

    def _may_finish(self, ends: tf.Tensor) -> tf.Tensor:
        return ends

    def _done(self, record: Hypotheses, lengths: tf.Tensor) -> tf.Tensor:
        to_beat = record["finished_scores"][:, 0 if self.stop_early else -1]
        return to_beat > record["live_log_probs"][:, 0] / record["largest_penalty"]


@dataclasses.dataclass
class HubBeamSearch(BeamSearch):
    """Beam search as in `transformers`: a hypothesis scores `log-probability / t ** alpha`.

    Only the `width` best extensions may finish. A row ends once `width` have finished and, without
    `stop_early`, the best live hypothesis as it stands would not beat the worst of them.
    """

    forced: int = 0  # How many forced tokens count in t.

    def _penalty(self, lengths: tf.Tensor) -> tf.Tensor:
        return tf.pow(tf.cast(tf.maximum(lengths + self.forced, 1), tf.float32), self.alpha)

    def _may_finish(self, ends: tf.Tensor) -> tf.Tensor:
        return ends & (tf.range(2 * self.width) < self.width)

    def _done(self, record: Hypotheses, lengths: tf.Tensor) -> tf.Tensor:
        best_live = record["live_log_probs"][:, 0] / self._penalty(lengths)
        return record["finished_scores"][:, -1] > (_EMPTY if self.stop_early else best_live)


def beam_search(
    rule: str, width: int, alpha: float | tf.Tensor, top_beams: int, num_forced: int
) -> BeamSearch:
    """The strategy for a `beam_rule`, when `top_beams` outputs are wanted."""
    strategies = {
        "t2t": BeamSearch(width, alpha, stop_early=top_beams == 1),
        "hub": HubBeamSearch(width, alpha, stop_early=False, forced=num_forced),
        "hub_early": HubBeamSearch(width, alpha, stop_early=True, forced=num_forced),
    }
    if rule not in strategies:
        raise UnknownNameError("beam_rule", rule, strategies)
    return strategies[rule]
