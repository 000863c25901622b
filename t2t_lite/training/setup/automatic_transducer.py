"""Automatic settings of the edit transducer. See `docs/words.md`."""

import math

import numpy as np

from t2t_lite.data_generators.problem_hparams import ProblemHParams, written_ids
from t2t_lite.training.setup.automatic import Choice, choose_limits

# The width and the encoder layers, and how many examples it takes to choose them.
_SIZES = [(64, 3, 0), (96, 3, 3000), (128, 4, 30_000), (192, 4, 80_000)]
_MIN_EPOCHS, _MIN_ROWS = 15, 32
_MAX_MEMBERS, _MEMBERS_WITHOUT_A_CLOCK = 8, 4
# The members that must have time to converge: in the widest size that the corpus allows, and in a
# narrower one, which the corpus is too large to overfit.
_MIN_MEMBERS_OF_WIDEST, _MIN_MEMBERS_OF_NARROWER = 2.5, 0.4
_CELL_OVERHEAD = 20  # The elementwise work in a cell of the lattice, as so many more logits.
_UTILIZATION = 0.55  # Relative to the Transformer's.


def choose(
    lengths: np.ndarray,
    problem: ProblemHParams,
    flops: float,
    train_steps: int | None,
    given: Choice,
    reasons: list[str],
) -> Choice:
    """As `automatic.choose`. One member converges long before most budgets end, so more train."""
    count = len(lengths)
    # The examples that a member must see to converge.
    needed = max(1200 * count**0.56, _MIN_EPOCHS * count)

    def members_within_budget(depth: int, layers: int) -> float:
        if train_steps:
            return _MEMBERS_WITHOUT_A_CLOCK
        depth, layers = given.get("hidden_size", depth), given.get("num_hidden_layers", layers)
        return _UTILIZATION * flops / _flops_per_example(depth, layers, lengths, problem) / needed

    sizes = [(depth, layers) for depth, layers, least in _SIZES if count >= least]
    fewest = dict.fromkeys(sizes, _MIN_MEMBERS_OF_NARROWER) | {sizes[-1]: _MIN_MEMBERS_OF_WIDEST}
    depth, layers = [sizes[0], *(x for x in sizes if members_within_budget(*x) >= fewest[x])][-1]
    room = members_within_budget(depth, layers)
    members = given.get("ensemble_size", min(max(round(room), 1), _MAX_MEMBERS))
    tokens = float(lengths.max(axis=1).mean())  # An example's share of `batch_size`.
    rows = _MIN_ROWS if train_steps else _rows_per_batch(needed * room / members)
    batch_size = given.get("batch_size", 32 * math.ceil(rows * tokens / 32))
    seen = train_steps * batch_size / tokens if train_steps else needed * room / members
    chosen = {
        "hidden_size": depth,
        "num_hidden_layers": layers,
        "ensemble_size": members,
        "batch_size": batch_size,
        "dropout": _dropout(seen / count),
    }
    if members > 1 and not train_steps and "ensemble_size" not in given:
        reasons.append(
            f"ensemble_size: the budget lets {members} models each see the {count:,} examples "
            f"about {seen / count:,.0f} times"
        )
    return chosen | choose_limits(lengths, problem, given)


def _flops_per_example(
    depth: int, layers: int, lengths: np.ndarray, problem: ProblemHParams
) -> float:
    """Six FLOPs for each product with a weight, in the encoder, the decoder and the lattice."""
    inputs, targets = lengths.T.astype(np.float64)
    per_cell = depth * (2 * len(written_ids(problem)) + _CELL_OVERHEAD)
    products = depth**2 * ((6 * layers + 2) * inputs + 9 * targets) + inputs * targets * per_cell
    return 6 * float(products.mean())


def _rows_per_batch(examples: float) -> int:
    """32 for a run of 3,000 steps. It grows with the root of the examples that a member sees."""
    return min(max(round(math.sqrt(examples * _MIN_ROWS / 3000)), _MIN_ROWS), 256)


def _dropout(epochs: float) -> float:
    """No dropout up to 8 epochs, then 0.05 more for each doubling, up to 0.25."""
    return min(max(round(math.log2(epochs / 8 + 1e-9)), 0), 5) / 20
