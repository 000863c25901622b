"""Fits a run's hparams to the data, the machine and the budget. See `docs/training.md`."""

import math
import statistics
import timeit
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from t2t_lite.data_generators.problem_hparams import ProblemHParams, tokens_per_input_step
from t2t_lite.importers.pretrained import Pretrained
from t2t_lite.models.replicas import Replicas
from t2t_lite.optimizers.from_keras import optimizer_class
from t2t_lite.training.budget import Budget
from t2t_lite.training.setup import warm_start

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
    _Size(4, 2, 128, 384, 4),
    _Size(4, 2, 192, 512, 4),
    _Size(6, 2, 256, 768, 4),
    _Size(6, 3, 384, 1280, 6),
    _Size(6, 6, 512, 2048, 8),
]

# A size is taken only if each of its weights gets this many tokens of training, and of corpus.
_TRAINED_TOKENS_PER_WEIGHT = 7
_CORPUS_TOKENS_PER_WEIGHT = 0.2
# With time for this many passes, text is learnt better in half as many epochs of two passes each.
_PASSES_FOR_CONSISTENCY = 30
# Attention is slow to find its place in longer inputs, and a steep rise of the rate stalls it.
_LONGEST_SENTENCE = 64

_SHARE_OF_PEAK = 0.45  # How much of the machine's matrix-product speed training attains.
_BFLOAT16_GAIN = 1.4
_USUAL_BATCH = 2048
_FINE_TUNING_BATCH = 1024
_USUAL_STEPS = 3000
_WIDEST_FIRST_BUCKET = 32
_USUAL_LENGTH_LIMIT = 256
_HIGHEST_LENGTH_LIMIT = 1024


def operations_within(budget: Budget, precision: str) -> float:
    """How many this machine will get through in a budget of time; 0 for one of steps."""
    return 0.0 if budget.steps else budget.seconds_for_updates * _speed(precision)


def choose(
    lengths: np.ndarray,
    problem: ProblemHParams,
    operations: float,
    train_steps: int | None,
    given: Choice,
) -> Choice:
    """The Transformer's hparams to change, those that the user has `given` among them.

    Args:
        lengths: `[N, 2]`, the lengths of the training examples' inputs and targets.
        problem: Their features.
        operations, train_steps: What may be spent: the latter, if there are any.
        given: These stay as they are, and the other choices fit around them.
    """
    limits, lengths, batch_tokens = _batching(lengths, problem, given, _HIGHEST_LENGTH_LIMIT)
    lengths, bulk = _in_tokens(lengths, problem)
    corpus_tokens, usual_batch = int(lengths.sum()), max(_USUAL_BATCH // bulk, 1)
    writes_text = problem.is_autoregressive and problem.feature("targets").has_eos

    def epochs_of(size: _Size) -> float:
        if train_steps:
            return train_steps * given.get("batch_size", usual_batch) / batch_tokens
        return operations / _operations_per_epoch(size, lengths, problem)

    def useful(passes: float) -> float:
        """Text that is repeated often is worth less, and soon goes through the model twice."""
        return min(passes, max(passes, _PASSES_FOR_CONSISTENCY) / 2) if writes_text else passes

    def is_affordable(size: _Size) -> bool:
        tokens_per_weight = corpus_tokens / sum(_weights(size, problem))
        return (
            tokens_per_weight >= _CORPUS_TOKENS_PER_WEIGHT
            and tokens_per_weight * useful(epochs_of(size)) >= _TRAINED_TOKENS_PER_WEIGHT
        )

    sizes = [_adapted(size, problem, given) for size in _SIZES]
    size = [sizes[0], *filter(is_affordable, sizes)][-1]
    epochs = max(epochs_of(size), 1e-6)
    # A budget of steps has fixed the epochs, and a second pass would only make them slower.
    has_time = writes_text and epochs >= _PASSES_FOR_CONSISTENCY
    consistency = given.get("consistency", float(has_time and not train_steps))
    if consistency and not train_steps:
        epochs /= 2
    by_time = max(_batch_size(epochs * batch_tokens * bulk) // bulk, 1)
    batch_size = usual_batch if train_steps else by_time
    steps = epochs * batch_tokens / given.get("batch_size", batch_size)
    optimizer = given.get("optimizer", "muon")
    chosen = {
        **size._asdict(),
        "batch_size": batch_size,
        "layer_prepostprocess_dropout": _dropout(epochs),
        "optimizer": optimizer,
        "learning_rate_schedule": "constant*budget",
        "learning_rate_constant": _learning_rate(size, steps, optimizer),
    }
    if writes_text:
        chosen |= _for_text(chosen, lengths, problem, epochs, consistency, given)
    elif problem.is_classification and problem.feature("inputs").has_eos and epochs > 1:
        # With one target to an example, a model soon knows its data by heart.
        chosen["learning_rate_constant"] /= 4
        chosen["augmentation"] = "default+token_dropout:0.3"
    chosen["learning_rate_constant"] = float(f"{chosen['learning_rate_constant']:.2g}")
    return chosen | limits | given


def _for_text(
    chosen: Choice,
    lengths: np.ndarray,
    problem: ProblemHParams,
    epochs: float,
    consistency: float,
    given: Choice,
) -> Choice:
    """These were chosen on the translation of sentences."""
    has_short_inputs = np.median(lengths[:, 0]) <= _LONGEST_SENTENCE
    changes: Choice = {"learning_rate_warmup_fraction": 0.05} if has_short_inputs else {}
    if not given.keys() & {"filter_size", "ffn_gated", "ffn_activation"}:
        width = 16 * max(round(chosen["filter_size"] / 24), 1)  # Three matrices, as large as two.
        changes |= {"filter_size": width, "ffn_gated": True, "ffn_activation": "silu"}
    if chosen["optimizer"] == "muon":
        changes["optimizer_muon_embedding_decay"] = 0.1
        if has_short_inputs:
            changes["learning_rate_constant"] = 1.5 * chosen["learning_rate_constant"]
    if consistency:  # It does part of dropout's work.
        changes |= {
            "consistency": consistency,
            "layer_prepostprocess_dropout": _dropout(epochs / 1.5),
        }
    if not problem.has_inputs:  # A language model is judged by its loss, which smoothing raises.
        changes["label_smoothing"] = 0.0
    return changes


def choose_limits(lengths: np.ndarray, problem: ProblemHParams, given: Choice) -> Choice:
    """As `choose`, for a set that is taken as it stands but for its length limits."""
    if "max_length" in given:
        return given
    return _length_limits(lengths, problem, given, _HIGHEST_LENGTH_LIMIT) | given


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
    batch_size = max(_FINE_TUNING_BATCH // _in_tokens(lengths, problem)[1], 1)
    return {
        "batch_size": hparams.batch_size if hparams.use_fixed_batch_size else batch_size,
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


def _in_tokens(lengths: np.ndarray, problem: ProblemHParams) -> tuple[np.ndarray, int]:
    """The lengths if an image counted as so many tokens, and by what that multiplies a batch."""
    tokens = lengths * [tokens_per_input_step(problem), 1]
    return tokens, round(tokens.max(axis=1).sum() / lengths.max(axis=1).sum())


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
    if not problem.feature("targets").has_eos:  # Such targets cannot be cut.
        limits["max_target_seq_length"] = 0
        if problem.feature("targets").length is None:  # They go step for step with the inputs.
            limits["max_target_seq_length"] = limits["max_input_seq_length"]
    if not problem.has_inputs:
        del limits["max_input_seq_length"]
    whole = {
        "max_input_seq_length": lengths[:, 0].max(),
        "max_target_seq_length": lengths[:, 1].max(),
    }
    longest = max(given.get(name, limit) or int(whole[name]) for name, limit in limits.items())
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
    if not problem.is_autoregressive:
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
    if (usual := optimizer_class(optimizer).usual_rate) is None:
        return 1.0  # A factor on the rate that it finds for itself.
    rate = usual * math.sqrt(128 / size.hidden_size)
    return rate * min(1, _USUAL_STEPS / steps) ** 0.25
