"""Maps each hub architecture's config to our hparams, and its weight names to ours."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from t2t_lite.errors import UserError
from t2t_lite.store.checkpoint import LazyArrays
from t2t_lite.store.manifest import Json

_ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}


class Family(NamedTuple):
    """How to read one `model_type`. Embeddings and the output layer are alike in all.

    Attributes:
        hparams: Converts the config.
        rewrites: Patterns and their replacements, applied in order to each name.
        positions: Makes the position embeddings from the config and the renamed weights.
    """

    hparams: Callable[[Json], Json]
    rewrites: dict[str, str]
    positions: Callable[[Json, LazyArrays], LazyArrays] = lambda config, weights: {}

    def our_name(self, name: str) -> str:
        for pattern, replacement in self.rewrites.items():
            name = re.sub(pattern, replacement, name)
        return name.replace(".", "/")


def _activation(name: str) -> str:
    if name not in _ACTIVATIONS:
        raise UserError(f"The activation {name} is not supported: only {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]


def _t5_hparams(config: Json) -> Json:
    kind = config.get(
        "feed_forward_proj", "gated-gelu" if config["model_type"] == "mt5" else "relu"
    )
    width, dropout = config["num_heads"] * config["d_kv"], config.get("dropout_rate", 0.1)
    is_scaled = config["model_type"] == "t5" and config.get("tie_word_embeddings", True)
    return {
        "num_encoder_layers": config["num_layers"],
        "num_decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
        "hidden_size": config["d_model"],
        "filter_size": config["d_ff"],
        "num_heads": config["num_heads"],
        "attention_key_channels": width,
        "attention_value_channels": width,
        "attention_scaled": False,
        "self_attention_type": "dot_product_bucketed",
        "relative_buckets": config.get("relative_attention_num_buckets", 32),
        "max_relative_position": config.get("relative_attention_max_distance", 128),
        "pos": "none",
        "norm_type": "rms",
        "norm_epsilon": config.get("layer_norm_epsilon", 1e-6),
        "ffn_activation": _activation("gelu_new" if kind == "gated-gelu" else kind.split("-")[-1]),
        "ffn_gated": kind.startswith("gated-"),
        "ffn_bias": False,
        "multiply_embedding_mode": "none",
        "softmax_scaled": config.get("scale_decoder_outputs", is_scaled),
        "layer_prepostprocess_dropout": dropout,
        "attention_dropout": dropout,
        "relu_dropout": dropout,
        "max_length": config.get("n_positions", 512),
        "learning_rate_constant": 1e-3,
    }


_T5_REWRITES = {
    r"block\.(\d+)": r"layer_\1",
    r"layer\.0": "self_attention",
    r"^(decoder.*)layer\.1": r"\1encoder_attention",
    r"layer\.[12]": "feed_forward",
    r"SelfAttention|EncDecAttention": "heads",
    r"DenseReluDense": "network",
    r"relative_attention_bias\.weight": "distances.biases.table",
    r"final_layer_norm\.weight": "final.norm.scale",
    r"layer_norm\.weight": "before.norm.scale",
    r"\.q\.": ".query.",
    r"\.k\.": ".key.",
    r"\.v\.": ".value.",
    r"\.o\.": ".output.",
    r"\.wi(_0)?\.": ".widen.",
    r"\.wi_1\.": ".linear.",
    r"\.wo\.": ".narrow.",
    r"\.weight$": ".kernel",
}


def _bart_hparams(config: Json) -> Json:
    for size in ("attention_heads", "ffn_dim"):
        if config[f"encoder_{size}"] != config[f"decoder_{size}"]:
            raise UserError(f"encoder_{size} and decoder_{size} differ, which is not supported.")
    kind = config["model_type"]
    is_m2m100 = kind == "m2m_100"
    is_scaled = config.get("scale_embedding", is_m2m100)
    activation = config.get("activation_function", "relu" if is_m2m100 else "gelu")
    return {
        "num_encoder_layers": config["encoder_layers"],
        "num_decoder_layers": config["decoder_layers"],
        "hidden_size": config["d_model"],
        "filter_size": config["encoder_ffn_dim"],
        "num_heads": config["encoder_attention_heads"],
        "attention_bias": True,
        "pos": "emb",
        "max_positions": config["max_position_embeddings"],
        "embedding_norm": kind == "bart",
        "layer_preprocess_sequence": "n" if is_m2m100 else "none",
        "layer_postprocess_sequence": "da" if is_m2m100 else "dan",
        "norm_epsilon": 1e-5,
        "ffn_activation": _activation(activation),
        "multiply_embedding_mode": "sqrt_depth" if is_scaled else "none",
        "layer_prepostprocess_dropout": config.get("dropout", 0.1),
        "attention_dropout": config.get("attention_dropout", 0.0),
        "relu_dropout": config.get("activation_dropout", 0.0),
        "max_length": config["max_position_embeddings"],
        "learning_rate_constant": 1e-4 if kind == "marian" else 5e-5,
    }


def _bart_rewrites(norm: str) -> dict[str, str]:
    return {
        r"layers\.(\d+)": r"layer_\1",
        r"self_attn_layer_norm": f"self_attention.{norm}.norm",
        r"encoder_attn_layer_norm": f"encoder_attention.{norm}.norm",
        r"final_layer_norm": f"feed_forward.{norm}.norm",
        r"layernorm_embedding": "first.norm",
        r"coder\.layer_norm": "coder.final.norm",
        r"norm\.weight": "norm.scale",
        r"(self|encoder)_attn": r"\1_attention.heads",
        r"q_proj": "query",
        r"k_proj": "key",
        r"v_proj": "value",
        r"out_proj": "output",
        r"fc1": "feed_forward.network.widen",
        r"fc2": "feed_forward.network.narrow",
        r"embed_positions\.weights?": "places.embedding.table",
        r"\.weight$": ".kernel",
    }


_POSITION_TABLES = [f"{stack}/places/embedding/table" for stack in ("encoder", "decoder")]


def _bart_positions(config: Json, weights: LazyArrays) -> LazyArrays:
    """Drops the first two rows of the learned position embeddings, which BART never uses."""
    stored = {name: weights[name] for name in _POSITION_TABLES if name in weights}
    return {name: (lambda read=read: read()[2:]) for name, read in stored.items()}  # type: ignore[misc]


def _sinusoids(first: int, less: int) -> Callable[[Json, LazyArrays], LazyArrays]:
    """Sinusoidal positions from `first`. Frequencies reach 1e-4 in `depth / 2 - less` steps."""

    def tables(config: Json, weights: LazyArrays) -> LazyArrays:
        half = config["d_model"] // 2
        frequencies = np.exp(np.arange(half) * -math.log(1e4) / (half - less))
        angles = np.outer(np.arange(config["max_position_embeddings"]) + first, frequencies)
        table = np.concatenate([np.sin(angles), np.cos(angles)], 1).astype(np.float32)
        return dict.fromkeys(_POSITION_TABLES, lambda: table)

    return tables


FAMILIES = {
    "t5": Family(_t5_hparams, _T5_REWRITES),
    "mt5": Family(_t5_hparams, _T5_REWRITES),
    "bart": Family(_bart_hparams, _bart_rewrites("after"), _bart_positions),
    "marian": Family(_bart_hparams, _bart_rewrites("after"), _sinusoids(first=0, less=0)),
    "m2m_100": Family(_bart_hparams, _bart_rewrites("before"), _sinusoids(first=2, less=1)),
}
