"""The edit transducer. `models/edit_transducer.py` and `layers/edit_lattice.py` explain it.

Shapes: M members of the ensemble, B rows, K beams, I input positions.
"""

import numpy as np

from t2t_lite.data_generators.encoders.symbol_encoder import TAG_ESCAPE_IDS
from t2t_lite.data_generators.problem_hparams import ProblemHParams, shares_ids, written_ids
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.inference.numpy_models.layers import (
    MASK_VALUE,
    Linear,
    Weights,
    rms_normalize,
    sigmoid,
    softmax,
)
from t2t_lite.pipeline import batching
from t2t_lite.special_tokens import EOS_ID, PAD_ID

_DELETE, _COPY, _FIRST_INSERTION = range(3)
_FLOOR = 1e-12
_IMPOSSIBLE = np.float32(-1e4)


class EditTransducer:
    """The `NumpyModel` of `edit_transducer`."""

    def __init__(self, weights: Weights, hparams: HParams, problem: ProblemHParams) -> None:
        members, depth = hparams.ensemble_size, hparams.hidden_size
        encoder = problem.vocabulary.get("inputs")
        self._tag_ids = list(getattr(encoder, "unordered_tag_ids", []))
        self._skipped_ids = list(TAG_ESCAPE_IDS) if getattr(encoder, "tag_ids", None) else []
        self.can_copy, self.written_ids = shares_ids(problem), written_ids(problem)
        self.vocab_size, width = problem.vocab_size["targets"], max(depth // 2, 1)
        tags = width if self._tag_ids else 0

        def linear(name: str, inputs: int, outputs: int, use_bias: bool = True) -> Linear:
            kernels = weights.read(f"{name}/kernels", members, inputs, outputs)
            if not use_bias:
                return Linear(kernels)
            bias = weights.read(f"{name}/bias", members * outputs)
            return Linear(kernels, bias.reshape(members, 1, outputs))

        def table(name: str, feature: str, channels: int) -> np.ndarray:
            stored = weights.read(f"{name}/table", problem.vocab_size[feature], members * channels)
            return stored.reshape(-1, members, channels).swapaxes(0, 1)

        self._input_table = table("input_embedding", "inputs", width) * width**0.5
        self._input_projection = linear("input_projection", width + tags, depth)
        self._convolutions = [
            linear(f"encoder_{i}/projection", 3 * depth, 2 * depth)
            for i in range(hparams.num_hidden_layers)
        ]
        self._encoder_output = linear("encoder_output", depth, depth, use_bias=False)
        self._summary = linear("summary", depth, width)
        self.target_table = table("target_embedding", "targets", width) * width**0.5
        self.read = linear("decoder/read", 2 * width + tags, 4 * depth)
        self.recurrence = linear("decoder/recurrence", depth, 4 * depth, use_bias=False)
        self.decoder_output = linear("decoder_output", depth + width + tags, depth)
        insertions = table("insertions", "targets", depth)[:, [_DELETE, _COPY, *self.written_ids]]
        substitutions = table("substitutions", "targets", depth)[:, self.written_ids]
        self.output_layer = Linear(np.concatenate([insertions, substitutions], 1).mT.copy())
        weights.check_all_read()

    def start_decoding(self, inputs: np.ndarray) -> "_Decoder":
        is_symbol = (inputs > EOS_ID) & ~np.isin(inputs, self._tag_ids + self._skipped_ids)
        rows = [{"word": [*row[mask], EOS_ID]} for row, mask in zip(inputs, is_symbol, strict=True)]
        word = batching.pad(rows)["word"]
        tags = np.zeros([len(self._input_table), len(word), 0], np.float32)
        if self._tag_ids:
            counts = (inputs[:, :, None] == self._tag_ids).sum(1, dtype=np.float32)
            tags = counts @ self._input_table[:, self._tag_ids] / 2
        x = self._input_projection(_append(self._input_table[:, word], tags))
        is_real = (word != PAD_ID)[:, :, None]
        for i, convolution in enumerate(self._convolutions):
            dilation, length = 2 ** (i % 3), word.shape[1]
            padded = np.pad(rms_normalize(x) * is_real, [[0, 0], [0, 0], [dilation] * 2, [0, 0]])
            taps = [padded[:, :, tap * dilation :][:, :, :length] for tap in range(3)]
            values, gates = np.split(convolution(np.concatenate(taps, 3)), 2, 3)
            x = x + values * sigmoid(gates)
        x = rms_normalize(x)
        summary = self._summary(np.where(is_real, x, MASK_VALUE).max(2) - 1)
        return _Decoder(self, word, self._encoder_output(x), np.concatenate([tags, summary], 2))

    def logits(self, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        decoder, rows, steps = self.start_decoding(inputs), np.arange(len(inputs)), []
        for ids in targets.T[:, :, None]:
            steps.append(decoder.logits())
            decoder.advance(rows, np.zeros_like(ids), ids)
        return np.concatenate(steps, 1)

    def attend(self, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        raise UserError("Attention is shown only for a Transformer with an encoder.")


class _Decoder:
    """Runs the forward algorithm, one row of the lattice for each target.

    Args:
        word: `[B, I]`, the input's ids without its tags.
        states: `[M, B, I, depth]`, the encoder's output.
        context: `[M, B, width]`, its tags and its summary.
    """

    def __init__(
        self, model: EditTransducer, word: np.ndarray, states: np.ndarray, context: np.ndarray
    ) -> None:
        self._model, self._word, self._states, self._context = model, word, states, context
        self._copies = word if model.can_copy else np.where(word == EOS_ID, word, PAD_ID)
        self._insertion_of = np.zeros(model.vocab_size, int)  # 0 if the id can only be copied.
        self._insertion_of[model.written_ids] = np.arange(len(model.written_ids)) + _FIRST_INSERTION
        self._ids = np.zeros([len(word), 1], int)
        self._hidden = self._cell = np.zeros_like(states[:, :, :1])
        # `[M, B, K, I]`: the log-probability of the paths that leave the head at each position.
        self._forward = np.full([*states.shape[:2], 1, word.shape[1]], _IMPOSSIBLE)
        self._forward[..., 0] = 0

    def logits(self) -> np.ndarray:
        model = self._model
        gates = model.read(_append(model.target_table[:, self._ids], self._context))
        i, f, g, o = np.split(gates + model.recurrence(self._hidden), 4, 3)
        self._cell = sigmoid(f + 1) * self._cell + sigmoid(i) * np.tanh(g)
        self._hidden = sigmoid(o) * np.tanh(self._cell)
        x = model.decoder_output(_append(self._hidden, self._context))
        cells = x[:, :, :, None] + self._states[:, :, None]
        self._probs = softmax(model.output_layer(np.maximum(cells, 0, out=cells)))

        deletions = _log(self._probs[..., _DELETE])
        deleted = np.zeros_like(deletions)
        np.cumsum(deletions[..., :-1], 3, out=deleted[..., 1:])
        self._forward = deleted + np.logaddexp.accumulate(self._forward - deleted, 3)
        return _log(self._next_token_probs())

    def _next_token_probs(self) -> np.ndarray:
        """The ensemble's probabilities `[B, K, vocabulary]`, over all places of the head."""
        heads = softmax(np.where(self._word[:, None] != PAD_ID, self._forward, -np.inf))
        edits = (heads[:, :, :, None] @ self._probs)[:, :, :, 0, _FIRST_INSERTION:]
        written = np.add(*np.split(edits, 2, 3))
        copied = heads * self._probs[..., _COPY] * (self._copies != PAD_ID)[:, None]
        totals = written.sum(3, keepdims=True) + copied.sum(3, keepdims=True) + _FLOOR
        probs = np.zeros([*self._ids.shape, self._model.vocab_size], np.float32)
        probs[:, :, self._model.written_ids] = (written / totals).mean(0)
        rows, beams, _ = np.indices(copied.shape[1:], sparse=True)
        np.add.at(probs, (rows, beams, self._copies[:, None]), (copied / totals).mean(0))
        return probs

    def advance(self, rows: np.ndarray, parents: np.ndarray, ids: np.ndarray) -> None:
        if len(rows) < len(self._word):
            self._word, self._copies = self._word[rows], self._copies[rows]
            self._states, self._context = self._states[:, rows], self._context[:, rows]
        self._ids, kept = ids, (slice(None), rows[:, None], parents)
        self._hidden, self._cell = self._hidden[kept], self._cell[kept]

        def probs_of(edits: np.ndarray | int) -> np.ndarray:
            return self._probs.swapaxes(3, 4)[*kept, edits]

        insertions = self._insertion_of[ids]
        is_written = (insertions > 0)[:, :, None]
        stay = probs_of(insertions) * is_written
        move = probs_of(insertions + len(self._model.written_ids)) * is_written
        move += probs_of(_COPY) * (ids[:, :, None] == self._copies[:, None])
        reached = self._forward[kept] + (self._word == PAD_ID)[:, None] * _IMPOSSIBLE
        moved = np.roll(reached + _log(move), 1, 3)
        moved[..., 0] = _IMPOSSIBLE
        forward = np.logaddexp(reached + _log(stay), moved)
        self._forward = forward - forward.max(3, keepdims=True)


def _append(x: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Appends each row's vector `[M, B, width]` to all its steps in `[M, B, steps, depth]`."""
    return np.concatenate([x, np.repeat(vectors[:, :, None], x.shape[2], 2)], 3)


def _log(probs: np.ndarray) -> np.ndarray:
    return np.log(probs + _FLOOR)
