"""Fits a run's hparams to the data, the machine and the budget. See `docs/training.md`."""

import math
import statistics
import timeit
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.importers.pretrained import Pretrained
from t2t_lite.models.replicas import Replicas
from t2t_lite.training import warm_start
from t2t_lite.training.budget import Budget

__all__: list[str] = []

Choice = dict[str, Any]


class _Size(NamedTuple):
    """The fields are hparams."""

    num_encoder_layers: int
    num_decoder_layers: int
    hidden_size: int
    filter_size: int
    num_heads: int


_SIZES = [
    _Size(2, 1, 64, 192, 2),
    _Size(2, 2, 64, 192, 2),
    _Size(2, 2, 96, 256, 3),
    _Size(3, 2, 128, 384, 4),
    _Size(4, 2, 192, 512, 4),
    _Size(6, 2, 256, 768, 4),
    _Size(6, 3, 384, 1280, 6),
    _Size(6, 6, 512, 2048, 8),
]

# A size is taken only if each of its weights gets this many tokens of training, and of corpus.
_TRAINED_TOKENS_PER_WEIGHT = 7
_CORPUS_TOKENS_PER_WEIGHT = 0.2

_SHARE_OF_PEAK = 0.45  # How much of the machine's matrix-product speed training attains.
_BFLOAT16_GAIN = 1.4
_USUAL_BATCH = 2048
_FINE_TUNING_BATCH = 1024
_USUAL_STEPS = 3000
_WIDEST_FIRST_BUCKET = 32
_USUAL_LENGTH_LIMIT = 256
_HIGHEST_LENGTH_LIMIT = 1024


def choose(
    lengths: np.ndarray,
    problem: ProblemHParams,
    budget: Budget,
    precision: str,
    given: Choice,
    workers: int = 1,
) -> Choice:
    """The hparams to change, those that the user has `given` among them.

    Args:
        lengths: `[N, 2]`, the lengths of the training examples' inputs and targets.
        problem: Their features.
        budget: What may be spent.
        precision: What the model will compute in.
        given: These stay as they are, and the other choices fit around them.
        workers: How many machines or GPUs like this one share the work.
    """
    limits, lengths, batch_tokens = _batching(lengths, problem, given, _HIGHEST_LENGTH_LIMIT)
    corpus_tokens = int(lengths.sum())
    operations = 0.0 if budget.steps else budget.seconds_for_updates * _speed(precision) * workers

    def epochs_of(size: _Size) -> float:
        if budget.steps:
            return budget.steps * given.get("batch_size", _USUAL_BATCH) / batch_tokens
        return operations / _operations_per_epoch(size, lengths, problem)

    def is_affordable(size: _Size) -> bool:
        tokens_per_weight = corpus_tokens / sum(_weights(size, problem))
        return (
            tokens_per_weight >= _CORPUS_TOKENS_PER_WEIGHT
            and tokens_per_weight * epochs_of(size) >= _TRAINED_TOKENS_PER_WEIGHT
        )

    sizes = [_adapted(size, problem, given) for size in _SIZES]
    size = [sizes[0], *filter(is_affordable, sizes)][-1]
    epochs = max(epochs_of(size), 1e-6)
    batch_size = _USUAL_BATCH if budget.steps else _batch_size(epochs * batch_tokens)
    steps = epochs * batch_tokens / given.get("batch_size", batch_size)
    return {
        **size._asdict(),
        "batch_size": batch_size,
        "layer_prepostprocess_dropout": _dropout(epochs),
        "optimizer": "muon",
        "learning_rate_schedule": "constant*budget",
        "learning_rate_constant": _learning_rate(size, steps, given.get("optimizer", "muon")),
        **limits,
        **given,
    }


def with_experts(chosen: Choice, k: int) -> Choice:
    """The same with experts in every layer, of which `k` are as much work as the dense network."""
    width = str(max(chosen["filter_size"] // k, 1))
    return {"moe_layers": "all", "moe_num_experts": 8, "moe_hidden_sizes": width} | chosen


def choose_for_fine_tuning(
    lengths: np.ndarray, problem: ProblemHParams, origin: Pretrained, given: Choice
) -> Choice:
    """As `choose`, for a model whose size and dropout are settled. Many small steps serve best."""
    hparams = origin.hparams
    longest = hparams.max_positions if hparams.get("pos") == "emb" else _HIGHEST_LENGTH_LIMIT
    optimizer = given.get("optimizer", "muon" if hparams.optimizer == "muon" else "adam")
    return {
        "batch_size": _FINE_TUNING_BATCH,
        "length_bucket_step": 1.5,
        "optimizer": optimizer,
        "optimizer_multistep_accumulate_steps": 0,
        "learning_rate_schedule": "constant*budget",
        "learning_rate_constant": warm_start.learning_rate(
            origin, optimizer, given.get("lora_rank", 0)
        ),
        **_batching(lengths, problem, given, min(longest, _HIGHEST_LENGTH_LIMIT))[0],
        **given,
    }


def _batching(
    lengths: np.ndarray, problem: ProblemHParams, given: Choice, highest: int
) -> tuple[Choice, np.ndarray, int]:
    """The limits and the first bucket; the lengths within them; an epoch's tokens with padding."""
    limits = {} if "max_length" in given else _length_limits(lengths, problem, given, highest)
    lengths = np.minimum(lengths, (limits | given)["max_length"] or highest)
    # Padding costs little in short rows, and batches that mix lengths train better.
    longer_sides = lengths.max(axis=1)
    first_bucket = min(int(np.percentile(longer_sides, 95)) + 1, _WIDEST_FIRST_BUCKET)
    tokens = int(np.maximum(longer_sides, first_bucket - 1).sum())
    return {"min_length_bucket": first_bucket, **limits}, lengths, tokens


def _length_limits(
    lengths: np.ndarray, problem: ProblemHParams, given: Choice, highest: int
) -> Choice:
    """Limits that leave 99 % of each side whole. Longer examples are truncated, never dropped."""
    limits = {}
    for name, side in zip(("input", "target"), lengths.T, strict=True):
        usual = max(np.percentile(side, 99), _USUAL_LENGTH_LIMIT)
        limits[f"max_{name}_seq_length"] = min(2 ** math.ceil(math.log2(usual)), highest)
    # The decoder lets an output grow by this much, so it should be no more than the data needs.
    longest_target = max(int(lengths[:, 1].max()), 100)
    limits["max_target_seq_length"] = min(limits["max_target_seq_length"], longest_target)
    if not problem.has_inputs:
        del limits["max_input_seq_length"]
    longest = max(given.get(name, limit) or int(lengths.max()) for name, limit in limits.items())
    return {**limits, "max_length": longest}


def _adapted(size: _Size, problem: ProblemHParams, given: Choice) -> _Size:
    """The size for this kind of problem, around what the user has fixed."""
    if not problem.has_inputs:
        size = size._replace(num_encoder_layers=0, num_decoder_layers=size.num_encoder_layers)
    if layers := given.get("num_hidden_layers"):
        size = size._replace(num_encoder_layers=layers, num_decoder_layers=layers)
    if depth := given.get("hidden_size"):
        heads = math.gcd(depth // 2, 2 if depth < 128 else 4 if depth < 512 else 8)
        size = size._replace(filter_size=3 * depth, num_heads=heads)
    elif heads := given.get("num_heads", 0):  # Rotary attention needs heads of even width.
        size = size._replace(hidden_size=math.ceil(size.hidden_size / (2 * heads)) * 2 * heads)
    return size._replace(**{name: given[name] for name in _Size._fields if given.get(name)})


def _weights(size: _Size, problem: ProblemHParams) -> tuple[int, int]:
    """How many weights, embeddings aside, each input token meets, and each target token."""
    attention, network = 4 * size.hidden_size**2, 2 * size.hidden_size * size.filter_size
    encoder = size.num_encoder_layers * (attention + network)
    decoder = size.num_decoder_layers * (attention + network)
    if problem.is_classification:
        return encoder, 0
    if not problem.has_inputs:
        return 0, decoder
    between = size.num_decoder_layers * attention // 2
    return encoder + between, decoder + between


def _operations_per_epoch(size: _Size, lengths: np.ndarray, problem: ProblemHParams) -> float:
    """Six for each product of a token with a weight or with another token."""
    inputs, targets = lengths.T.astype(np.float64)
    per_input, per_target = _weights(size, problem)
    per_target += size.hidden_size * problem.vocab_size["targets"]
    pairs = size.num_encoder_layers * inputs @ inputs
    pairs += size.num_decoder_layers * targets @ (inputs + targets)
    products = per_input * inputs.sum() + per_target * targets.sum() + 2 * size.hidden_size * pairs
    return 6 * float(products)


def _speed(precision: str) -> float:
    """The operations a second to expect of training, from a tenth of a second of products."""
    side, replicas = 768, Replicas()

    def seconds_per_product(matrix: tf.Tensor) -> float:
        def multiply() -> float:
            return float(tf.matmul(matrix, matrix)[0, 0])  # Reading it waits for a GPU.

        return statistics.median(timeit.repeat(multiply, number=1, repeat=9))

    durations = replicas.map(seconds_per_product, [tf.ones([side, side])] * replicas.count)
    peak = sum(2 * side**3 / seconds for seconds in durations)
    return peak * _SHARE_OF_PEAK * (_BFLOAT16_GAIN if precision == "bfloat16" else 1)


def _batch_size(tokens: float) -> int:
    """Batches and their number grow alike, from 3,000 steps of 2,048 tokens."""
    size = math.sqrt(tokens * _USUAL_BATCH / _USUAL_STEPS)
    return 2 ** min(max(round(math.log2(size)), 10), 14)


def _dropout(epochs: float) -> float:
    """None while the data is still new; then 0.1 more for each doubling, up to 0.3."""
    return min(max(round(2 * math.log2(epochs / 4)), 0), 6) / 20


def _learning_rate(size: _Size, steps: float, optimizer: str) -> float:
    rate = (0.006 if optimizer == "muon" else 0.004) * math.sqrt(128 / size.hidden_size)
    return float(f"{rate * min(1, _USUAL_STEPS / steps) ** 0.25:.2g}")
