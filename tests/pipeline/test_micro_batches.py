"""Micro-batches hold each row of their batch once, and whole."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from t2t_lite.pipeline import batching, micro_batches

ROW = st.lists(st.integers(0, 5), max_size=20).map(lambda ids: [*ids, 1])
EXAMPLES = st.lists(st.fixed_dictionaries({"inputs": ROW, "targets": ROW}), min_size=1, max_size=80)


def rows(batch):
    sides = (map(tuple, (np.trim_zeros(row, "b") for row in ids)) for ids in batch.values())
    return list(zip(*sides, strict=True))


@settings(max_examples=50)
@given(EXAMPLES, st.integers(1, 5))
def test_no_token_is_lost_even_after_a_dropped_one(examples, count):
    batch = batching.pad(examples)
    parts = micro_batches.by_length(batch, count)
    assert len(parts) <= count
    assert all(len(part["targets"]) for part in parts)
    assert sorted(row for part in parts for row in rows(part)) == sorted(rows(batch))


def test_the_parts_have_less_padding_and_about_equal_work():
    lengths = np.random.default_rng(0).integers(4, 32, 128)
    batch = batching.pad([{"targets": [2] * length} for length in lengths])
    parts = [part["targets"] for part in micro_batches.by_length(batch, 2)]
    assert sum(part.size for part in parts) < 0.85 * batch["targets"].size
    short, long = (part.size + np.count_nonzero(part) for part in parts)
    assert 0.8 < short / long < 1.25
