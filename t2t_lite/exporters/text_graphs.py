"""Tokenizes and detokenizes bytes, words and class names with core TensorFlow operations."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.text_encoder import (
    EOS_ID,
    ByteTextEncoder,
    ClassLabelEncoder,
    TokenTextEncoder,
    vocabulary_entries,
)

_SPACES = r"[\t-\r\x{1c}-\x{1f}\x{85}\p{Z}]+"  # Python's white space.


def strip(lines: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(lines, f"^{_SPACES}|{_SPACES}$", "")


class _Tokenizer(tf.Module):
    """From stripped lines to ragged ids."""

    def __init__(self, encoder: Any, prefix: str, adds_eos: bool) -> None:
        super().__init__()
        self._encoder, self._prefix, self._adds_eos = encoder, prefix, adds_eos
        if isinstance(encoder, TokenTextEncoder):
            ids = {word: i for i, word in enumerate(vocabulary_entries(encoder))}
            pairs = tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values()))
            self.table = tf.lookup.StaticHashTable(pairs, ids.get(encoder.replace_oov or "", -1))

    def __call__(self, lines: tf.Tensor) -> tf.RaggedTensor:
        lines = self._prefix + lines
        ids = self._words(lines) if hasattr(self, "table") else self._bytes(lines)
        return tf.concat([ids, tf.fill([tf.size(lines), int(self._adds_eos)], EOS_ID)], 1)

    def _bytes(self, lines: tf.Tensor) -> tf.RaggedTensor:
        each = tf.strings.bytes_split(lines)
        values = tf.reshape(tf.io.decode_raw(each.values, tf.uint8), [-1])
        return each.with_values(tf.cast(values, tf.int32) + self._encoder.num_reserved_ids)

    def _words(self, lines: tf.Tensor) -> tf.RaggedTensor:
        ids = self.table.lookup(tf.strings.split(tf.strings.regex_replace(lines, _SPACES, " ")))
        known = tf.debugging.assert_non_negative(ids.values, "A word is not in the vocabulary.")
        with tf.control_dependencies([known]):
            ids = ids.with_values(tf.identity(ids.values))
        return ids[:, ::-1] if self._encoder.reverse else ids


def tokenizer(problem: ProblemHParams) -> _Tokenizer | None:
    encoder = problem.vocabulary.get(problem.source)
    if type(encoder) not in (ByteTextEncoder, TokenTextEncoder):
        return None
    return _Tokenizer(encoder, problem.prefix.get(problem.source, ""), problem.has_inputs)


def detokenizer(problem: ProblemHParams) -> Callable[[tf.Tensor], tf.Tensor] | None:
    """From a search's ids `[batch, length]` to strings."""
    encoder: Any = problem.vocabulary.get("targets")
    if type(encoder) not in (ByteTextEncoder, TokenTextEncoder, ClassLabelEncoder):
        return None
    entries = [encoder.decode_list([i])[0] for i in range(encoder.vocab_size)]
    prefix = problem.prefix.get("targets", "").encode()

    def detokenize(ids: tf.Tensor) -> tf.Tensor:
        pieces = tf.gather(entries, ids)
        if isinstance(encoder, ClassLabelEncoder):
            return pieces[:, 0]
        pieces = tf.ragged.boolean_mask(pieces, ids > EOS_ID)
        pieces = pieces[:, ::-1] if getattr(encoder, "reverse", False) else pieces
        between = " " if isinstance(encoder, TokenTextEncoder) else ""
        text = tf.strings.reduce_join(pieces, 1, separator=between)
        text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors="replace")
        start = tf.where(tf.strings.substr(text, 0, len(prefix)) == prefix, len(prefix), 0)
        return tf.strings.substr(text, start, tf.strings.length(text))

    return detokenize
