"""The constants and tables of position encodings that every engine shares. It needs NumPy alone."""

import numpy as np

ROTARY_BASE = 100.0


def relative_buckets(buckets: int, max_distance: int, bidirectional: bool) -> np.ndarray:
    """T5's bucket of each relative position from `-max_distance` to `max_distance`.

    Half of the `buckets` hold one distance each, and the rest widen logarithmically. If it is
    `bidirectional`, each direction has half of them.
    """
    relative = np.arange(-max_distance, max_distance + 1)
    count = buckets // 2 if bidirectional else buckets
    distance, exact = abs(relative) if bidirectional else np.maximum(-relative, 0), count // 2
    growth = np.log(np.maximum(distance, exact) / exact) / np.log(max_distance / exact)
    logarithmic = np.minimum(exact + (growth * (count - exact) + 1e-6).astype(int), count - 1)
    side = count * (bidirectional & (relative > 0))
    return (np.where(distance < exact, distance, logarithmic) + side).astype(np.int32)
