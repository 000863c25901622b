"""Chooses the training pairs that are held out as a dev set."""

import logging
import random
from collections.abc import Sequence

import numpy as np

_MAX_HELD_OUT = 1000
_PAIRS_PER_HELD_OUT = 20
_MAX_SHARE_OF_ONE_INPUT = 0.2

_log = logging.getLogger(__name__)


def choose_held_out(input_hashes: Sequence[int]) -> set[int]:
    """Returns the indices of one pair in twenty, up to 1,000, drawn with the global generator.

    Pairs with equal inputs are held out together, so that no dev input is seen in training. Every
    distinct input is equally likely, so that a few frequent ones cannot fill the dev set.
    """
    keys = np.asarray(input_hashes)
    count = min(_MAX_HELD_OUT, len(keys) // _PAIRS_PER_HELD_OUT)
    if not count:
        _log.warning("%d pairs are too few to hold out a dev set. Give dev files.", len(keys))
        return set()
    starts, sizes = np.unique(keys, return_index=True, return_counts=True)[1:]
    if are_few := sizes.min() > _MAX_SHARE_OF_ONE_INPUT * len(keys):
        _log.warning("There are so few distinct inputs that the dev set repeats those of training.")
    if are_few or len(starts) == len(keys):
        return set(random.sample(range(len(keys)), count))
    groups = starts.argsort()  # The hashes differ from run to run, and this order does not.
    chosen, room = [], count
    for group in groups[random.sample(range(len(groups)), min(len(groups), 2 * count))]:
        if sizes[group] <= room:
            chosen.append(group)
            room -= sizes[group]
    chosen = chosen or [groups[sizes[groups].argmin()]]
    return set(np.flatnonzero(np.isin(keys, keys[starts[chosen]])).tolist())
