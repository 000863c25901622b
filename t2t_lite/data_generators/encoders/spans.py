"""T5's span corruption (Raffel et al., 2020), on ids. With the sentinels X and Y:

a b c d e f   ->   inputs [a X d e Y EOS], targets [X b c Y f EOS]
"""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from t2t_lite.errors import UserError
from t2t_lite.special_tokens import EOS_ID

SENTINELS = [f"<extra_id_{number}>" for number in range(100)]


def sentinels(encoder: Any) -> list[int]:
    """The ids of `<extra_id_0>` and those after it."""
    pieces = encoder.decode_list(range(encoder.vocab_size))
    # T2T's subwords write an underscore as `\u`, and end in one.
    ids = {re.sub("_$", "", str(p)).replace("\\u", "_"): i for i, p in enumerate(pieces)}
    found = [ids[name] for name in itertools.takewhile(ids.__contains__, SENTINELS)]
    if not found:
        raise UserError(
            f"Span corruption needs the piece {SENTINELS[0]}, which this vocabulary lacks. Learn "
            "one of subwords, or take T5's."
        )
    return found


def counts(length: int, density: float, mean_span: float, max_spans: int) -> tuple[int, int]:
    """How many of a text's ids to mask, and in how many spans. `length` must be at least 2."""
    masked = min(max(round(length * density), 1), length - 1)
    return masked, min(max(round(masked / mean_span), 1), masked, length - masked, max_spans)


def corrupt(
    ids: list[int],
    masked: int,
    spans: int,
    sentinel_ids: Sequence[int],
    random: np.random.Generator,
) -> tuple[list[int], list[int]]:
    """Masks random spans, and returns the inputs and targets.

    The text may begin or end with a span; no two spans touch.
    """
    cuts = np.sort(random.choice(masked - 1, spans - 1, replace=False)) + 1
    sizes = np.diff([0, *cuts, masked])
    kept_before = np.sort(random.choice(len(ids) - masked + 1, spans, replace=False))
    starts = kept_before + np.cumsum(sizes) - sizes
    inputs, targets, end = [], [], 0
    for sentinel, start, size in zip(sentinel_ids, starts, sizes, strict=False):
        inputs += [*ids[end:start], sentinel]
        targets += [sentinel, *ids[start : start + size]]
        end = start + size
    return [*inputs, *ids[end:], EOS_ID], [*targets, EOS_ID]


def restore(
    inputs: list[int], targets: list[int], sentinel_ids: Sequence[int]
) -> tuple[list[int], int, int] | None:
    """Undoes `corrupt`: returns its first three arguments, or None for any other example."""
    if targets[0] != sentinel_ids[0]:
        return None
    spans: dict[int, list[int]] = {}
    known = set(sentinel_ids)
    for number in targets[:-1]:
        if number in known:
            span = spans[number] = []
        else:
            span.append(number)
    if [number for number in inputs if number in known] != list(spans) or not all(spans.values()):
        return None
    ids = [each for number in inputs[:-1] for each in spans.get(number, [number])]
    masked = sum(map(len, spans.values()))
    return (ids, masked, len(spans)) if len(spans) <= len(ids) - masked else None
