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
from t2t_lite.layers.dense import Dense
from t2t_lite.layers.dropout import Dropout
from t2t_lite.layers.initializers import kernel_initializer
from t2t_lite.layers.recurrent import LstmCell, Memory, scanned
from t2t_lite.modalities.modality import Features
from t2t_lite.models.abilities import Abilities
from t2t_lite.models.basic_hparams import basic_lite, basic_params1
from t2t_lite.models.t2t_model import T2TModel

__all__: list[str] = []


class _Stack(Layer):
    """LSTM cells, each of which reads the one below through dropout."""

    def __init__(self, hparams: HParams, inputs: int, name: str) -> None:
        super().__init__(name)
        depth, initializer = hparams.hidden_size, _initializer(hparams)
        self.cells = [
            LstmCell(depth if i else inputs, depth, initializer, f"layer_{i}")
            for i in range(hparams.num_hidden_layers)
        ]
        self.dropout = Dropout(hparams.dropout)

    def zeros(self, rows: tf.Tensor) -> list[Memory]:
        return [cell.zeros(rows) for cell in self.cells]

    def call(self, x: tf.Tensor, memories: list[Memory]) -> list[Memory]:
        renewed = []
        for cell, memory in zip(self.cells, memories, strict=True):
            renewed.append(cell(self.dropout(x), memory))
            x = renewed[-1][0]
        return renewed

    def read(self, x: tf.Tensor, mask: tf.Tensor, backwards: bool) -> tuple[Any, list[Memory]]:
        """The top layer's outputs in the order of `x`, and the last memories. It skips padding."""

        def step(given: tuple, memories: list[Memory]) -> tuple:
            def kept(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
                return tf.where(given[1][:, None], new, old)

            memories = tf.nest.map_structure(kept, self(given[0], memories), memories)
            return memories[-1][0], memories

        way = slice(None, None, -1 if backwards else 1)
        outputs, last = scanned(step, (x[:, way], mask[:, way]), self.zeros(tf.shape(x)[0]))
        assert outputs is not None
        return outputs[:, way], last


class _Source(NamedTuple):
    """What attention looks at: keys and values `[batch, heads, length, width]`, and a bias."""

    keys: tf.Tensor
    values: tf.Tensor
    bias: tf.Tensor


class _Attention(Layer):
    """Scores a key by `v . tanh(query + key)` (Bahdanau), or by `query . key` (Luong)."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__("attention")
        depth, size, self._heads = (
            hparams.hidden_size,
            hparams.attention_layer_size,
            hparams.num_heads,
        )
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

    def source(self, encoded: tf.Tensor, mask: tf.Tensor) -> _Source:
        batch, bias = tf.shape(encoded)[0], padding_bias(mask, encoded.dtype)
        rows = tf.reshape(encoded, [-1, encoded.shape[2]])
        return _Source(self._split(self.key(rows), batch), self._split(rows, batch), bias)

    def call(self, x: tf.Tensor, source: _Source) -> tf.Tensor:
        """The attentional vector of each of `[batch * beams, depth]`."""
        queries = self._split(self.query(x), tf.shape(source.keys)[0])
        if self.score is None:
            logits = tf.matmul(queries, source.keys, transpose_b=True) * queries.shape[3] ** -0.5
        else:
            sums = tf.tanh(queries[:, :, :, None] + source.keys[:, :, None])
            logits = tf.reshape(
                self.score(tf.reshape(sums, [-1, sums.shape[4]])), tf.shape(sums)[:4]
            )
        mixed = tf.matmul(tf.nn.softmax(logits + source.bias), source.values)
        context = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, 2 * x.shape[1]])
        return tf.tanh(self.out(tf.concat([x, context], 1)))

    def _split(self, rows: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        heads = tf.reshape(rows, [batch, -1, self._heads, rows.shape[1] // self._heads])
        return tf.transpose(heads, [0, 2, 1, 3])


@registry.register_model("lstm_seq2seq")
class LstmSeq2seq(T2TModel):
    """An encoder reads the inputs backwards, and its last state is the decoder's first.

    Without inputs it is a language model.
    """

    abilities = Abilities(takes_xla=False, is_bounded=True, any_width=())
    usual_hparams_set = "lstm_lite"
    _vectors_fed = 1

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        if problem_hparams.has_inputs:
            self.encoder = _Stack(hparams, hparams.hidden_size, "encoder")
        self.decoder = _Stack(hparams, self._vectors_fed * hparams.hidden_size, "decoder")
        self.dropout = Dropout(hparams.dropout)

    def _start(self, features: Features) -> State:
        if "inputs" not in features:
            return State((), self.decoder.zeros(tf.shape(features["targets"])[0]))
        return State((), self.encoder.read(features["inputs"], features["inputs_mask"], True)[1])

    def _step(self, x: tf.Tensor, shared: Any, own: Any) -> tuple[tf.Tensor, Any]:
        """Training and search both take this step, from a target's vector to the next output."""
        memories = self.decoder(x, own)
        return memories[-1][0], memories

    def body(self, features: Features) -> tf.Tensor:
        shared, own = self._start(features)
        outputs, _ = scanned(lambda x, own: self._step(x, shared, own), features["targets"], own)
        return self.dropout(outputs)

    def start_decoding(self, features: Features) -> State:
        return self._start(self.bottom(features))

    def decode_step(
        self, ids: tf.Tensor, position: tf.Tensor, state: State
    ) -> tuple[tf.Tensor, State]:
        x = self.target_modality.previous_bottom(tf.reshape(ids, [-1, 1]))[:, 0]
        output, own = self._step(x, *state)
        logits = self.top(tf.reshape(output, [-1, ids.shape[1], output.shape[1]]), {})
        return logits, State(state.shared, own)


@registry.register_model("lstm_seq2seq_attention")
class LstmSeq2seqAttention(LstmSeq2seq):
    """A second encoder reads forwards. The decoder attends to both, and is fed what it found."""

    abilities = Abilities(needs_inputs=True, takes_xla=False, is_bounded=True, any_width=())
    _vectors_fed = 2

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        self.forward_encoder = _Stack(hparams, hparams.hidden_size, "encoder_forward")
        self.attention = _Attention(hparams)
        self._outputs_attention = hparams.output_attention

    def _start(self, features: Features) -> State:
        given = features["inputs"], features["inputs_mask"]
        backward, memories = self.encoder.read(*given, backwards=True)
        forward, _ = self.forward_encoder.read(*given, backwards=False)
        source = self.attention.source(tf.concat([forward, backward], 2), given[1])
        # Targets that are predicted at once have but one step, which must have looked already.
        return State(source, (memories, self.attention(memories[-1][0], source)))

    def _step(self, x: tf.Tensor, shared: Any, own: Any) -> tuple[tf.Tensor, Any]:
        memories = self.decoder(tf.concat([x, own[1]], 1), own[0])
        found = self.attention(memories[-1][0], shared)
        return found if self._outputs_attention else memories[-1][0], (memories, found)


def _initializer(hparams: HParams) -> Initializer:
    return kernel_initializer(hparams.initializer, hparams.initializer_gain)


def _with_attention(hparams: HParams, mechanism: str) -> HParams:
    values = hparams.values() | hparam_specs.defaults("lstm") | {"attention_mechanism": mechanism}
    return HParams(**values, num_heads=1)


@registry.register_hparams
def lstm_seq2seq() -> HParams:
    """T2T's."""
    return basic_params1().override_from_dict(
        {
            "batch_size": 1024,
            "hidden_size": 128,
            "num_hidden_layers": 2,
            "initializer": "uniform_unit_scaling",
            "initializer_gain": 1.0,
            "weight_decay": 0.0,
        }
    )


@registry.register_hparams
def lstm_attention() -> HParams:
    """T2T's."""
    return _with_attention(lstm_seq2seq(), "bahdanau")


@registry.register_hparams
def lstm_luong_attention() -> HParams:
    """T2T's."""
    return _with_attention(lstm_seq2seq(), "luong")


@registry.register_hparams
def lstm_lite() -> HParams:
    """For minutes on a CPU."""
    sizes = {"hidden_size": 128, "num_hidden_layers": 1, "dropout": 0.1, "batch_size": 2048}
    return _with_attention(basic_lite().override_from_dict(sizes), "luong")
