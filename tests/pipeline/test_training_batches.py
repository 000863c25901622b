import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.pipeline import batching
from t2t_lite.pipeline.training_batches import Cursor, TrainingBatches
from tests.support import features

LENGTHS = st.lists(st.tuples(st.integers(1, 60), st.integers(1, 60)), min_size=1, max_size=80)


class Numbered:
    """Examples whose every id is their place plus 2."""

    def __init__(self, lengths):
        self.lengths = np.array(lengths, np.int32)
        self.problem, self.tasks = features(), np.zeros(len(lengths), int)

    def read(self, places, augment=None):
        sides = {"inputs": 0, "targets": 1}
        return [{f: np.full(self.lengths[p, i], p + 2) for f, i in sides.items()} for p in places]


def batches(lengths, changes="", seed=0, pad_to_bucket=False):
    hparams = registry.hparams("transformer_base").parse("batch_size=100").parse(changes)
    return TrainingBatches(Numbered(lengths), hparams, seed, pad_to_bucket)


def take(source, count, cursor=None):
    return list(itertools.islice(source.iterate_from(cursor or Cursor()), count))


@given(LENGTHS)
def test_an_epoch_has_each_example_once_within_the_token_limit(lengths):
    source = batches(lengths)
    epoch = [batch for batch, _ in take(source, len(source))]
    assert sorted(row[0] - 2 for b in epoch for row in b["inputs"]) == list(range(len(lengths)))
    assert max(rows.size for batch in epoch for rows in batch.values()) <= 100


@given(LENGTHS, st.integers(0, 30))
def test_a_cursor_resumes_with_the_same_batches(lengths, done):
    unbroken = take(batches(lengths), done + 6)
    resumed = take(batches(lengths), 5, unbroken[done][1])
    np.testing.assert_equal(resumed, unbroken[done + 1 :])


def test_the_order_changes_with_the_epoch_and_the_seed():
    orders = [batches([(5, 5)] * 99, seed=s).epoch(e) for s, e in [(0, 0), (0, 1), (1, 0)]]
    assert len({tuple(np.concatenate(order)) for order in orders}) == 3


def test_long_examples_are_counted_when_left_out(caplog):
    source = batches([(5, 5), (5, 5), (5, 5), (5, 30)], "max_length=20")
    assert sorted(np.concatenate(source.epoch(0))) == [0, 1, 2]
    assert "1 of 4 training examples (25.00%) are left out" in caplog.text


def test_long_examples_are_counted_when_truncated(caplog):
    [(batch, _)] = take(batches([(500, 5)], "max_length=20,max_input_seq_length=20"), 1)
    assert batch["inputs"].shape == (1, 20)
    assert "1 of 1 training examples (100.00%) are truncated" in caplog.text


def test_no_usable_example_is_an_error():
    with pytest.raises(UserError, match=r"all 2 have 30 to 40.*Raise max_length"):
        batches([(30, 5), (5, 40)], "max_length=20")


def test_a_fixed_batch_size_counts_examples():
    source = batches([(n, n) for n in range(1, 10)], "use_fixed_batch_size=true,batch_size=4")
    assert sorted(map(len, source.epoch(0))) == [1, 4, 4]


def test_bucket_boundaries():
    assert batching.bucket_boundaries(25, 8, 1.1) == [*range(8, 21), 22, 24]


def test_few_shapes_pad_the_same_batches_to_a_shape_for_each_bucket():
    lengths = np.random.default_rng(0).integers(1, 21, (600, 2))
    tight, padded = (batches(lengths, "length_bucket_step=2", pad_to_bucket=on) for on in (0, 1))
    pairs = list(zip(take(tight, 300), take(padded, 300), strict=True))
    for (ours, _), (wider, _) in pairs:
        assert all(wider[f].size <= 100 and wider[f].sum() == ours[f].sum() for f in ours)
    shapes = [
        {(*b["inputs"].shape, *b["targets"].shape) for b, _ in s} for s in zip(*pairs, strict=True)
    ]
    assert len(shapes[1]) <= 6 < len(shapes[0])


def test_workers_get_equal_shares_of_the_tokens():
    assert batching.group_by_length([1, 6, 2, 3], 100, 100, workers=2) == [[1], [3, 2, 0]]


@given(LENGTHS, st.integers(2, 4))
def test_workers_read_only_their_share_of_the_same_batches(lengths, workers):
    source = batches(lengths)
    whole, shares = (
        take(source, 5),
        [source.iterate_from(Cursor(), (i, workers)) for i in range(workers)],
    )
    for batch, cursor in whole:
        for i, (own, own_cursor) in enumerate(map(next, shares)):
            assert own_cursor == cursor
            assert [row[0] for row in own["targets"]] == list(batch["targets"][i::workers, 0])


@given(LENGTHS)
def test_a_packed_epoch_has_each_example_once(lengths):
    source = batches(lengths, "pack_dataset=true")
    epoch = [batch for batch, _ in take(source, len(source))]
    firsts = [b["targets"][(b["targets_position"] == 0) & (b["targets"] > 0)] for b in epoch]
    assert sorted(np.concatenate(firsts) - 2) == list(range(len(lengths)))
