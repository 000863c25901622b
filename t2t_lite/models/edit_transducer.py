"""A neural edit transducer, for outputs that follow their inputs from left to right.

It suits pronunciation, inflection, spelling and transliteration, which it learns from far fewer
examples than a Transformer needs. The edits are those of Makarov and Clematide (2018). As in Wu and
Cotterell (2019), training sums over all alignments, so the model gives a probability to each next
token, and is searched and scored like any other.

Shapes: M members of the ensemble, B examples, I input positions, T targets.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from t2t_lite import hparam_specs, registry
from t2t_lite.data_generators.encoders.symbol_encoder import TAG_ESCAPE_IDS
from t2t_lite.data_generators.problem_hparams import ProblemHParams, shares_ids, written_ids
from t2t_lite.decoding.search import State
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers import edit_lattice
from t2t_lite.layers.attention import padding_bias
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.dropout import Dropout
from t2t_lite.layers.edit_lattice import IMPOSSIBLE, Edits
from t2t_lite.layers.ensembles import (
    EnsembleDense,
    EnsembleEmbedding,
    EnsembleLstm,
    GatedConvolution,
    inverse_rms,
)
from t2t_lite.layers.recurrent import LstmState, scan
from t2t_lite.modalities.modality import Features, Modality
from t2t_lite.models.abilities import Abilities, check_abilities
from t2t_lite.models.basic_hparams import basic_lite, override
from t2t_lite.models.objective import Losses
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.special_tokens import EOS_ID

_DELETE, _COPY, _FIRST_INSERTION = range(3)  # The substitutions follow the insertions.
_FLOOR = 1e-12  # Under every probability, so that no target is impossible.


class _Memory(NamedTuple):
    """The encoded inputs. Their tags are taken out of the I positions.

    Attributes:
        word: `[M, B, I]`, the ids up to EOS, the same for all members.
        states: `[M, B, I, depth]`, the encoder's output.
        context: `[M, B, width]`, the sum of any tags' embeddings beside a summary of the word.
    """

    word: tf.Tensor
    states: tf.Tensor
    context: tf.Tensor


@registry.register_model
@graph_safe
class EditTransducer(T2TModel):
    """Dilated convolutions over the input and an LSTM over the targets, which choose each edit.

    Feature tags are no part of the word that is edited: every position and every step sees them.
    Only where their order matters do they stay in the input, to be deleted like characters.
    The model is an ensemble of `ensemble_size` members, whose probabilities are averaged.
    """

    abilities = Abilities(
        writes=("text",),
        needs_inputs=True,
        takes_xla=False,
        ignores_padding=True,
        gains_from_bfloat16=False,
    )
    usual_hparams_set = "edit_transducer_lite"

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        problem, members, depth = problem_hparams, hparams.ensemble_size, hparams.hidden_size
        inputs, targets = problem.vocab_size["inputs"], problem.vocab_size["targets"]
        self._members, self._depth, self._can_copy = members, depth, shares_ids(problem)
        # What training never had as a target can be written only by copying.
        self._written_ids = written_ids(problem)
        encoder = problem.vocabulary.get("inputs")
        self._tag_ids = getattr(encoder, "unordered_tag_ids", [])
        self._skipped_ids = list(TAG_ESCAPE_IDS) if getattr(encoder, "tag_ids", None) else []

        self._width = width = max(depth // 2, 1)
        tags = width if self._tag_ids else 0
        context = tags + width
        self.input_embedding = EnsembleEmbedding(
            members, inputs, width, width**-0.5, "input_embedding"
        )
        self.input_projection = EnsembleDense(members, width + tags, depth, "input_projection")
        self.encoder = [
            GatedConvolution(members, depth, 2 ** (i % 3), hparams.dropout, f"encoder_{i}")
            for i in range(hparams.num_hidden_layers)
        ]
        self.encoder_output = EnsembleDense(members, depth, depth, "encoder_output", False)
        self.summary = EnsembleDense(members, depth, width, "summary")
        self.target_embedding = EnsembleEmbedding(
            members, targets, width, width**-0.5, "target_embedding"
        )
        self.decoder = EnsembleLstm(members, width + context, depth, "decoder")
        self.decoder_output = EnsembleDense(members, depth + context, depth, "decoder_output")
        # The output layer. The rows of padding and EOS stand for deleting and copying.
        self.insertions = EnsembleEmbedding(members, targets, depth, 0.02, "insertions")
        self.substitutions = EnsembleEmbedding(members, targets, depth, 0.02, "substitutions")
        self.dropout = Dropout(hparams.dropout)

    def _make_modalities(self) -> tuple[Modality, Modality]:
        """Modalities without weights, since each member has embeddings of its own."""
        hparams, problem = self.hparams, self.problem_hparams
        inputs, targets = (
            Modality(hparams, problem.feature(name), name) if name in problem.modality else None
            for name in ("inputs", "targets")
        )
        assert targets
        check_abilities(self.abilities, "edit_transducer", hparams, problem, inputs, targets)
        if not (inputs and inputs.feature.has_eos):
            raise UserError("edit_transducer reads only text. Use --model=transformer.")
        if hparams.consistency or hparams.label_smoothing or self.prepends_inputs:
            raise UserError(
                "edit_transducer has no consistency, label_smoothing or prepend_mode. Turn it off."
            )
        return inputs, targets

    def call(
        self, features: Features, training: bool = False, logits_for: str = "all"
    ) -> tuple[tf.Tensor | None, Losses]:
        targets, memory = features["targets"], self._encode(features["inputs"])
        gates = self._read_targets(tf.pad(targets, [[0, 0], [1, 0]])[:, :-1], memory)

        def step(gates: tf.Tensor, state: LstmState) -> tuple[tf.Tensor, LstmState]:
            state = self.decoder(gates, state)
            return state[0], state

        start = self.decoder.zeros(tf.shape(targets)[0])
        states, _ = scan(step, tf.transpose(gates, [0, 2, 1, 3]), start)
        probs = self._edit_probs(tf.transpose(states, [0, 2, 1, 3]), memory)
        edits = self._edits_that_write(targets, probs, memory)
        reached = edit_lattice.reach(edits)

        # Each member is trained by itself, on the sum over all alignments.
        lengths = tf.math.count_nonzero(targets, 1, dtype=tf.int32)
        total = -tf.reduce_sum(edit_lattice.log_likelihood(reached, edits, lengths)) / self._members
        mean = total / tf.cast(tf.maximum(tf.reduce_sum(lengths), 1), tf.float32)
        losses = {"training": mean * self.problem_hparams.loss_multiplier}
        if logits_for == "none":
            return None, losses
        logits = self._next_token_logits(probs, reached, memory)
        return logits[:, -1:] if logits_for == "last" else logits, losses

    def start_decoding(self, features: Features) -> State:
        memory = self._encode(features["inputs"])
        reached = tf.zeros_like(memory.word, tf.float32)
        probs = tf.tile(
            reached[..., None], [1, 1, 1, _FIRST_INSERTION + 2 * len(self._written_ids)]
        )
        lstm = self.decoder.zeros(tf.shape(reached)[1])
        return State((), _swap_members_and_batch((memory, lstm, probs, reached)))

    def decode_step(
        self, ids: tf.Tensor, position: tf.Tensor, state: State
    ) -> tuple[tf.Tensor, State]:
        """Completes the lattice's last row, whose target is now known, and begins the next."""
        memory, lstm, probs, reached = _swap_members_and_batch(state.beams)
        previous = tf.reshape(ids, [-1, 1])
        _, stay, move = self._edits_that_write(previous, probs[:, :, None], memory)
        forward = edit_lattice.after_writing(reached, stay[:, :, 0], move[:, :, 0])
        forward = tf.where(position > 0, tf.nn.log_softmax(forward), edit_lattice.start(forward))

        lstm = self.decoder(self._read_targets(previous, memory)[:, :, 0], lstm)
        probs = self._edit_probs(lstm[0][:, :, None], memory)
        reached = edit_lattice.after_deletions(forward, _log(probs[:, :, 0, :, _DELETE]))
        logits = self._next_token_logits(probs, reached[:, :, None], memory)
        beams = _swap_members_and_batch((memory, lstm, probs[:, :, 0], reached))
        return tf.reshape(logits, [-1, ids.shape[1], logits.shape[2]]), State((), beams)

    def _encode(self, inputs: tf.Tensor) -> _Memory:
        batch, members, scale = tf.shape(inputs)[0], self._members, self._width**0.5
        is_tag = inputs[:, :, None] == tf.constant(self._tag_ids + self._skipped_ids, tf.int32)
        word = _select(inputs, (inputs > EOS_ID) & ~tf.reduce_any(is_tag, 2))
        x = self.input_embedding(word) * scale
        tags = tf.zeros([members, batch, 0], x.dtype)
        if self._tag_ids:
            counts = tf.reduce_sum(tf.cast(is_tag[:, :, : len(self._tag_ids)], x.dtype), 1)
            tags = tf.matmul(counts, self.input_embedding(tf.constant(self._tag_ids))) * (scale / 2)
        x = self.input_projection(self.dropout(_append(x, tags)))
        for layer in self.encoder:
            x = layer(x, is_real=word > 0)
        x = self.dropout(x * inverse_rms(x))
        shape, padding = [members, batch, -1, self._depth], padding_bias(word > 0, x.dtype)
        # The maxima of unit vectors are near 1, and the next layer learns best around 0.
        pooled = tf.reduce_max(tf.reshape(x, shape) + padding[:, 0, 0, :, None], 2) - 1
        context = tf.concat([tags, self.summary(pooled)], 2)
        states = tf.reshape(self.encoder_output(x), shape)
        return _Memory(tf.tile(word[None], [members, 1, 1]), states, context)

    def _read_targets(self, previous: tf.Tensor, memory: _Memory) -> tf.Tensor:
        """From the last targets `[B, T]`, the LSTM's projected inputs `[M, B, T, 4 * depth]`."""
        x = _append(self.target_embedding(previous) * self._width**0.5, memory.context)
        shape = [self._members, *tf.unstack(tf.shape(previous)), 4 * self._depth]
        return tf.reshape(self.decoder.read(self.dropout(x)), shape)

    def _edit_probs(self, states: tf.Tensor, memory: _Memory) -> tf.Tensor:
        """From the LSTM's outputs `[M, B, T, depth]`, the probabilities `[M, B, T, I, edits]`."""
        members, depth, (_, batch, length, _) = (
            self._members,
            self._depth,
            tf.unstack(tf.shape(states)),
        )
        x = _append(tf.reshape(states, [members, -1, depth]), memory.context)
        x = tf.reshape(self.decoder_output(self.dropout(x)), [members, batch, length, depth])
        cells = tf.nn.relu(x[:, :, :, None] + memory.states[:, :, None])
        written = tf.constant(self._written_ids, tf.int32)
        insertions = self.insertions(tf.concat([[_DELETE, _COPY], written], 0))
        output_layer = tf.concat([insertions, self.substitutions(written)], 1)
        logits = tf.matmul(tf.reshape(cells, [members, -1, depth]), output_layer, transpose_b=True)
        probs = tf.nn.softmax(tf.cast(logits, tf.float32))
        return tf.reshape(probs, [members, batch, length, -1, probs.shape[2]])

    def _edits_that_write(self, targets: tf.Tensor, probs: tf.Tensor, memory: _Memory) -> Edits:
        """Picks from `probs` the edits that lead to `targets` `[B, T]`."""
        is_written = targets[:, :, None] == tf.constant(self._written_ids, tf.int32)
        one_hot, count = tf.cast(is_written, tf.float32), len(self._written_ids)
        insertion = tf.pad(one_hot, [[0, 0], [0, 0], [_FIRST_INSERTION, count]])
        picks = [
            tf.one_hot(tf.fill(tf.shape(targets), edit), probs.shape[4])
            for edit in (_DELETE, _COPY)
        ]
        picks += [insertion, tf.roll(insertion, count, axis=2)]
        delete, copy, insert, substitute = tf.unstack(probs @ tf.stack(picks, 3), axis=4)
        is_copy = targets[:, :, None] == self._copies(memory)[:, None]
        move = substitute + copy * tf.cast(is_copy, tf.float32)
        past_eos = tf.where(memory.word > 0, 0.0, IMPOSSIBLE)[:, :, None]
        return Edits(_log(delete), _log(insert) + past_eos, _log(move) + past_eos)

    def _next_token_logits(
        self, probs: tf.Tensor, reached: tf.Tensor, memory: _Memory
    ) -> tf.Tensor:
        """The ensemble's log-probabilities `[B, T, vocabulary]`, over all places of the head."""
        size = self.target_modality.vocab_size
        heads = tf.nn.softmax(tf.where(memory.word[:, :, None] > 0, reached, float("-inf")))
        edits = tf.matmul(heads[:, :, :, None], probs)[:, :, :, 0, _FIRST_INSERTION:]
        written, copied = tf.add_n(tf.split(edits, 2, axis=3)), heads * probs[..., _COPY]
        copies = self._copies(memory)
        copied *= tf.cast(copies > 0, tf.float32)[:, None]
        # A member loses the paths that move past EOS, so it is normalised before the mean.
        totals = tf.reduce_sum(written, 3, True) + tf.reduce_sum(copied, 3, True) + _FLOOR
        written, copied = (tf.reduce_mean(x / totals, 0) for x in (written, copied))
        places = tf.one_hot(tf.constant(self._written_ids, tf.int32), size)
        return _log(written @ places + copied @ tf.one_hot(copies, size))

    def _copies(self, memory: _Memory) -> tf.Tensor:
        """The target `[B, I]` that a copy writes. Between unlike vocabularies, that is only EOS."""
        word = memory.word[0]
        return word if self._can_copy else tf.where(word == EOS_ID, word, 0)


def _select(ids: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The ids under the mask in each row, and then EOS."""
    counts = tf.math.count_nonzero(mask, 1, dtype=tf.int32)[:, None]
    order = tf.argsort(tf.cast(~mask, tf.int32), stable=True)[:, : tf.reduce_max(counts)]
    selected = tf.pad(tf.gather(ids, order, batch_dims=1), [[0, 0], [0, 1]])
    columns = tf.range(tf.shape(selected)[1])
    return tf.where(columns < counts, selected, tf.where(columns == counts, EOS_ID, 0))


def _append(x: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
    """Appends each example's vector `[M, B, width]` to all its rows of `[M, B * length, depth]`."""
    members, _, width = vectors.shape
    repeated = tf.tile(vectors, [1, 1, tf.shape(x)[1] // tf.shape(vectors)[1]])
    return tf.concat([x, tf.reshape(repeated, [members, -1, width])], 2) if width else x


def _swap_members_and_batch(nest: Any) -> Any:
    """The search wants the batch as the first axis, and the layers want the members."""
    return tf.nest.map_structure(lambda x: tf.transpose(x, [1, 0, *range(2, len(x.shape))]), nest)


def _log(probs: tf.Tensor) -> tf.Tensor:
    return tf.math.log(probs + _FLOOR)


@registry.register_hparams
def edit_transducer_lite() -> HParams:
    """For minutes on a CPU. With no set named, the trainer fits it to the data and the machine."""
    return override(
        HParams(**basic_lite().values() | hparam_specs.defaults("edit_transducer")),
        hidden_size=64,
        num_hidden_layers=3,
        ensemble_size=4,
        dropout=0.2,
        label_smoothing=0.0,
        batch_size=384,
        min_length_bucket=6,
        length_bucket_step=1.2,
        learning_rate_constant=0.015,
        learning_rate_warmup_fraction=0.05,
        learning_rate_hold_fraction=0.0,
        optimizer_muon_momentum=0.9,
        optimizer_muon_embedding_decay=0.1,
        decode_alpha=0.0,
    )
