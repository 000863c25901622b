"""Sequence to sequence with LSTMs (Sutskever et al., 2014), and with attention."""

from typing import Any, NamedTuple

import tensorflow as tf

from t2t_lite import hparam_specs, registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.decoding.search import State
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers.attention import padding_bias
from t2t_lite.layers.base import Initializer, Layer
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.dense import Dense
from t2t_lite.layers.dropout import Dropout
from t2t_lite.layers.initializers import kernel_initializer
from t2t_lite.layers.recurrent import LstmCell, LstmState, scan
from t2t_lite.modalities.modality import Features
from t2t_lite.models.abilities import Abilities
from t2t_lite.models.basic_hparams import basic_lite, basic_params1, override
from t2t_lite.models.t2t_model import T2TModel


class _Stack(Layer):
    """Stacked LSTM cells, with dropout on the input of each."""

    def __init__(self, hparams: HParams, inputs: int, name: str) -> None:
        super().__init__(name)
        depth, initializer = hparams.hidden_size, _initializer(hparams)
        self.cells = [
            LstmCell(depth if i else inputs, depth, initializer, f"layer_{i}")
            for i in range(hparams.num_hidden_layers)
        ]
        self.dropout = Dropout(hparams.dropout)

    def zeros(self, rows: tf.Tensor) -> list[LstmState]:
        return [cell.zeros(rows) for cell in self.cells]

    def call(self, x: tf.Tensor, states: list[LstmState]) -> list[LstmState]:
        new_states = []
        for cell, state in zip(self.cells, states, strict=True):
            new_states.append(cell(self.dropout(x), state))
            x = new_states[-1][0]
        return new_states

    def encode(self, x: tf.Tensor, mask: tf.Tensor, backwards: bool) -> tuple[Any, list[LstmState]]:
        """Returns the outputs, in the order of `x`, and the final states. It skips padding."""

        def step(given: tuple, states: list[LstmState]) -> tuple:
            def unless_padding(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
                return tf.where(given[1][:, None], new, old)

            states = tf.nest.map_structure(unless_padding, self(given[0], states), states)
            return states[-1][0], states

        order = slice(None, None, -1 if backwards else 1)
        outputs, last = scan(step, (x[:, order], mask[:, order]), self.zeros(tf.shape(x)[0]))
        assert outputs is not None
        return outputs[:, order], last


class _Memory(NamedTuple):
    """The encoder's keys and values `[batch, heads, length, width]`, and their mask as a bias."""

    keys: tf.Tensor
    values: tf.Tensor
    bias: tf.Tensor


class _Attention(Layer):
    """Attention with the scores `v . tanh(query + key)` (Bahdanau) or `query . key` (Luong)."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__("attention")
        depth, size = hparams.hidden_size, hparams.attention_layer_size
        self._heads = hparams.num_heads
        if size % self._heads or 2 * depth % self._heads:
            raise UserError(
                f"num_heads={self._heads} must divide attention_layer_size and twice hidden_size. "
                "Change it."
            )
        initializer = _initializer(hparams)
        self.query = Dense(depth, size, False, initializer, "query")
        self.key = Dense(2 * depth, size, False, initializer, "key")
        self.score = None
        if hparams.attention_mechanism == "bahdanau":
            self.score = Dense(size // self._heads, 1, False, initializer, "score")
        self.out = Dense(3 * depth, depth, True, initializer, "output")

    def memory(self, encoded: tf.Tensor, mask: tf.Tensor) -> _Memory:
        batch, bias = tf.shape(encoded)[0], padding_bias(mask, encoded.dtype)
        rows = tf.reshape(encoded, [-1, encoded.shape[2]])
        return _Memory(self._split(self.key(rows), batch), self._split(rows, batch), bias)

    def call(self, x: tf.Tensor, memory: _Memory) -> tf.Tensor:
        """The attentional vector of each of `[batch * beams, depth]`."""
        queries = self._split(self.query(x), tf.shape(memory.keys)[0])
        if self.score is None:
            logits = tf.matmul(queries, memory.keys, transpose_b=True) * queries.shape[3] ** -0.5
        else:
            sums = tf.tanh(queries[:, :, :, None] + memory.keys[:, :, None])
            scores = self.score(tf.reshape(sums, [-1, sums.shape[4]]))
            logits = tf.reshape(scores, tf.shape(sums)[:4])
        mixed = tf.matmul(tf.nn.softmax(logits + memory.bias), memory.values)
        context = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, 2 * x.shape[1]])
        return tf.tanh(self.out(tf.concat([x, context], 1)))

    def _split(self, rows: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        heads = tf.reshape(rows, [batch, -1, self._heads, rows.shape[1] // self._heads])
        return tf.transpose(heads, [0, 2, 1, 3])


@registry.register_model("lstm_seq2seq")
@graph_safe
class LstmSeq2seq(T2TModel):
    """An LSTM encoder-decoder. The encoder reads backwards, and initialises the decoder's state.

    Without inputs it is a language model.
    """

    abilities = Abilities(takes_xla=False, is_bounded=True, any_width=())
    usual_hparams_set = "lstm_lite"
    _decoder_inputs = 1

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        if problem_hparams.has_inputs:
            self.encoder = _Stack(hparams, hparams.hidden_size, "encoder")
        self.decoder = _Stack(hparams, self._decoder_inputs * hparams.hidden_size, "decoder")
        self.dropout = Dropout(hparams.dropout)

    def _start(self, features: Features) -> State:
        if "inputs" not in features:
            return State((), self.decoder.zeros(tf.shape(features["targets"])[0]))
        return State((), self.encoder.encode(features["inputs"], features["inputs_mask"], True)[1])

    def _step(self, x: tf.Tensor, shared: Any, beam_state: Any) -> tuple[tf.Tensor, Any]:
        """Runs one decoder step, for both teacher forcing and decoding."""
        states = self.decoder(x, beam_state)
        return states[-1][0], states

    def body(self, features: Features) -> tf.Tensor:
        shared, first = self._start(features)
        outputs, _ = scan(lambda x, state: self._step(x, shared, state), features["targets"], first)
        return self.dropout(outputs)

    def start_decoding(self, features: Features) -> State:
        return self._start(self.bottom(features))

    def decode_step(
        self, ids: tf.Tensor, position: tf.Tensor, state: State
    ) -> tuple[tf.Tensor, State]:
        x = self.target_modality.previous_bottom(tf.reshape(ids, [-1, 1]))[:, 0]
        output, beam_state = self._step(x, *state)
        logits = self.top(tf.reshape(output, [-1, ids.shape[1], output.shape[1]]), {})
        return logits, State(state.shared, beam_state)


@registry.register_model("lstm_seq2seq_attention")
@graph_safe
class LstmSeq2seqAttention(LstmSeq2seq):
    """A bidirectional LSTM encoder, and an LSTM decoder with attention and input feeding."""

    abilities = Abilities(needs_inputs=True, takes_xla=False, is_bounded=True, any_width=())
    _decoder_inputs = 2

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        self.forward_encoder = _Stack(hparams, hparams.hidden_size, "encoder_forward")
        self.attention = _Attention(hparams)
        self._outputs_attention = hparams.output_attention

    def _start(self, features: Features) -> State:
        given = features["inputs"], features["inputs_mask"]
        backward, states = self.encoder.encode(*given, backwards=True)
        forward, _ = self.forward_encoder.encode(*given, backwards=False)
        memory = self.attention.memory(tf.concat([forward, backward], 2), given[1])
        # Classification has a single decoder step, so attention must run before the first.
        return State(memory, (states, self.attention(states[-1][0], memory)))

    def _step(self, x: tf.Tensor, shared: Any, beam_state: Any) -> tuple[tf.Tensor, Any]:
        states = self.decoder(tf.concat([x, beam_state[1]], 1), beam_state[0])
        context = self.attention(states[-1][0], shared)
        return context if self._outputs_attention else states[-1][0], (states, context)


def _initializer(hparams: HParams) -> Initializer:
    return kernel_initializer(hparams.initializer, hparams.initializer_gain)


def _with_attention(hparams: HParams, mechanism: str) -> HParams:
    values = hparams.values() | hparam_specs.defaults("lstm") | {"attention_mechanism": mechanism}
    return HParams(**values, num_heads=1)


@registry.register_hparams
def lstm_seq2seq() -> HParams:
    """T2T's LSTM without attention."""
    return override(
        basic_params1(),
        batch_size=1024,
        hidden_size=128,
        num_hidden_layers=2,
        initializer="uniform_unit_scaling",
        initializer_gain=1.0,
        weight_decay=0.0,
    )


@registry.register_hparams
def lstm_attention() -> HParams:
    """T2T's LSTM with Bahdanau attention."""
    return _with_attention(lstm_seq2seq(), "bahdanau")


@registry.register_hparams
def lstm_luong_attention() -> HParams:
    """T2T's LSTM with Luong attention."""
    return _with_attention(lstm_seq2seq(), "luong")


@registry.register_hparams
def lstm_lite() -> HParams:
    """A small LSTM with attention, for minutes on a CPU."""
    sizes = {"hidden_size": 128, "num_hidden_layers": 1, "dropout": 0.1, "batch_size": 2048}
    return _with_attention(basic_lite().override_from_dict(sizes), "luong")
