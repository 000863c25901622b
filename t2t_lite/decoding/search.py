"""The decoding loop that all strategies share. Rows are independent, and leave the batch when done.

Shapes: B rows, K beams, V tokens in the vocabulary, and T, the longest of the length limits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from t2t_lite.decoding.constraints import Constraints
from t2t_lite.special_tokens import EOS_ID

__all__ = ["State"]

Hypotheses = dict[str, tf.Tensor]  # A strategy's own state, each tensor `[B, ...]`.


class State(NamedTuple):
    """The decoder state that a model carries from step to step, as two nests of tensors.

    An axis whose size changes from step to step must start with size 0, or an unknown size.

    Attributes:
        shared: `[B, ...]`: the same for all beams of a row, such as the encoder's output.
        beams: `[B * K, ...]`: reordered with the beams, such as a KV cache or an LSTM's state.
    """

    shared: Any
    beams: Any


#: From the last ids `[B, K]`, their position and the state, to logits `[B, K, V]` and a new state.
Step = Callable[[tf.Tensor, tf.Tensor, State], tuple[tf.Tensor, State]]


class Choice(NamedTuple):
    """The result of one decoding step."""

    hypotheses: Hypotheses
    ids: tf.Tensor  # [B, K]: what each beam feeds the model next.
    parents: tf.Tensor | None  # [B, K]: the beam that each continues, if they were reordered.
    done: tf.Tensor  # [B]


class Strategy(Protocol):
    """A decoding strategy, which chooses the next tokens."""

    width: int

    def start(self, limits: tf.Tensor) -> Hypotheses:
        """The hypotheses before the first step, given each row's length limit."""

    def choose(self, record: Hypotheses, log_probs: tf.Tensor, lengths: tf.Tensor) -> Choice:
        """Extends each row to `lengths` tokens, which is 0 or less during its forced prefix."""

    def live_ids(self, record: Hypotheses) -> tf.Tensor:
        """The ids `[B, K, T]` of the unfinished hypotheses."""

    def result(self, record: Hypotheses) -> tuple[tf.Tensor, tf.Tensor]:
        """Ids `[B, K, T]` and scores `[B, K]`, best first."""


class _Active(NamedTuple):
    """Everything about the rows that are still being searched."""

    rows: tf.Tensor
    ids: tf.Tensor
    limits: tf.Tensor
    prefixes: tf.Tensor
    record: Hypotheses
    shared: Any


def search(
    strategy: Strategy,
    step: Step,
    state: State,
    limits: tf.Tensor,
    prefixes: tf.Tensor | None = None,
    initial_ids: tf.Tensor | None = None,
    constraints: Constraints | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes a batch inside the graph, until every row has finished.

    Args:
        strategy: Greedy search, sampling or beam search.
        step: The model's decoding step.
        state: The initial decoder state, with `beams` still `[B, ...]`.
        limits: `[B]`, the most tokens that each row may generate; at least 1.
        prefixes: `[B, P]`, padded with -1: ids forced first, but not scored or returned.
        initial_ids: `[B]`, the start token of each row. The default is 0.
        constraints: The tokens that may not be generated.

    Returns:
        Ids `[B, K, T]`, with 0 after EOS, and scores `[B, K]`, best first. A slot that no
        hypothesis filled has the score -inf.
    """
    width, batch = strategy.width, tf.size(limits)
    first = tf.zeros_like(limits) if initial_ids is None else initial_ids
    active = _Active(
        rows=tf.range(batch),
        ids=tf.repeat(first[:, None], width, axis=1),
        limits=limits,
        prefixes=tf.zeros([batch, 0], tf.int32) if prefixes is None else prefixes,
        record=strategy.start(limits),
        shared=state.shared,
    )
    beams = _gather(state.beams, tf.repeat(tf.range(batch), width))

    def advance(position: tf.Tensor, active: _Active, beams: Any, results: tuple) -> tuple:
        logits, state = step(active.ids, position, State(active.shared, beams))
        log_probs = tf.nn.log_softmax(logits)
        lengths = tf.fill(tf.shape(active.limits), position + 1)
        lengths -= tf.math.count_nonzero(active.prefixes >= 0, 1, dtype=tf.int32)
        if constraints:
            history = strategy.live_ids(active.record)
            log_probs = constraints(log_probs, history, lengths, active.limits)
        if prefixes is not None:
            log_probs = _force(log_probs, active.prefixes, position)
        choice = strategy.choose(active.record, log_probs, lengths)
        active = active._replace(ids=choice.ids, record=choice.hypotheses, shared=state.shared)
        done = choice.done | (lengths >= active.limits)
        parents = tf.range(width) if choice.parents is None else choice.parents
        sources = tf.range(tf.size(done))[:, None] * width + parents  # Indices into `beams`.

        def remove_finished() -> tuple:
            leaving, staying = tf.where(done)[:, 0], tf.where(~done)[:, 0]
            indices = tf.gather(active.rows, leaving)[:, None]
            finished = strategy.result(_gather(active.record, leaving))
            pairs = zip(results, finished, strict=True)
            filled = tuple(tf.tensor_scatter_nd_update(old, indices, new) for old, new in pairs)
            kept = tf.reshape(tf.gather(sources, staying), [-1])
            return _gather(active, staying), _gather(state.beams, kept), filled

        def reorder_beams() -> tuple:
            if choice.parents is None:
                return active, state.beams, results
            return active, _gather(state.beams, tf.reshape(sources, [-1])), results

        return position + 1, *tf.cond(tf.reduce_any(done), remove_finished, reorder_beams)

    start = (tf.constant(0), active, beams, strategy.result(active.record))
    invariants = tf.nest.map_structure(_loose_shape, start)

    def advance_in_shape(*variables: Any) -> tuple:
        return tf.nest.map_structure(tf.ensure_shape, advance(*variables), invariants)

    *_, (ids, scores) = tf.while_loop(
        lambda _, active, *__: tf.size(active.rows) > 0,
        advance_in_shape,
        start,
        shape_invariants=invariants,
    )
    return ids, scores


def append_ids(sequences: tf.Tensor, ids: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Puts `ids` `[B, K]` into `sequences` `[B, K, T]` at `lengths - 1`, if that is 0 or more."""
    column = tf.one_hot(lengths - 1, tf.shape(sequences)[2], dtype=tf.int32)
    return sequences + ids[:, :, None] * column[:, None, :]


def is_eos(ids: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Which of `ids` `[B, K]` end their output. An EOS within a prefix does not."""
    return tf.equal(ids, EOS_ID) & (lengths > 0)[:, None]


def _force(log_probs: tf.Tensor, prefixes: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
    """Forces the next token of the prefix, in the rows that are still inside theirs."""
    forced = tf.reduce_sum(prefixes[:, position : position + 1] + 1, 1) - 1

    def force() -> tf.Tensor:
        only = tf.one_hot(forced, tf.shape(log_probs)[2], 0.0, float("-inf"))
        return tf.where((forced >= 0)[:, None, None], only[:, None, :], log_probs)

    chosen = tf.cond(tf.reduce_any(forced >= 0), force, lambda: log_probs)
    return tf.ensure_shape(chosen, log_probs.shape)


def _gather(nest: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, indices), nest)


def _loose_shape(tensor: tf.Tensor) -> tf.TensorShape:
    sizes = tensor.shape.as_list()
    return tf.TensorShape([size if size and axis else None for axis, size in enumerate(sizes)])
