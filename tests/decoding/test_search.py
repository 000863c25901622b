import itertools

import numpy as np
import pytest
import tensorflow as tf

from t2t_lite.decoding.beam import BeamSearch, beam_search
from t2t_lite.decoding.constraints import Constraints
from t2t_lite.decoding.greedy import GreedySearch, Sampling, SamplingConfig
from t2t_lite.decoding.search import State, search
from t2t_lite.decoding.top_k import best_extensions
from tests.support import recorded


def run(strategy, tables, limits, **options):
    """Searches a model whose logits after id i in row b are `tables[b][i]`."""

    def step(ids, _, state):
        return tf.gather(state.shared, ids, batch_dims=1), state

    state = State(tf.constant(tables, tf.float32), [])
    runner = tf.function(search, autograph=False) if len(limits) > 100 else search
    ids, scores = runner(strategy, step, state, tf.constant(limits), **options)
    return ids.numpy(), scores.numpy()


def trimmed(ids):
    ids = list(ids)
    return ids[: ids.index(1) + 1] if 1 in ids else ids


def random_tables(seed, rows=3, size=4):
    return np.random.default_rng(seed).normal(size=(rows, size, size))


@pytest.mark.parametrize("table", recorded("beam_search"))
def test_beams_are_t2ts(table):
    limits = [table["decode_length"]] * len(table["logits"])
    for case in table["runs"]:
        strategy = BeamSearch(case["beam_size"], case["alpha"], case["stop_early"])
        found = run(
            strategy, table["logits"], limits, initial_ids=tf.constant(table["initial_ids"])
        )
        # T2T stops all rows together, which changes the lower beams of one that stops early.
        compared = 1 if case["stop_early"] else case["beam_size"]
        for row, beam in np.ndindex(len(limits), compared):
            ids, score = found[0][row, beam], found[1][row, beam]
            if case["scores"][row][beam] < -1e6:  # T2T's mark of an empty place.
                assert score == -np.inf
            else:
                assert trimmed(ids) == trimmed(case["ids"][row][beam][1:])
                assert score == pytest.approx(case["scores"][row][beam], abs=1e-4)


@pytest.mark.parametrize("alpha", [0.0, 0.6, 2.0])
def test_a_wide_beam_equals_exhaustive_search(alpha):
    tables, limits = random_tables(1), [4, 2, 3]
    ids, scores = run(BeamSearch(64, alpha, stop_early=False), tables, limits)
    early_ids, _ = run(BeamSearch(64, alpha), tables, limits)
    for row, limit in enumerate(limits):
        log_probs = tables[row] - np.log(np.exp(tables[row]).sum(1, keepdims=True))
        ended = [[*s, 1] for n in range(limit) for s in itertools.product([0, 2, 3], repeat=n)]
        totals = [log_probs[[0, *s[:-1]], s].sum() / ((5 + len(s)) / 6) ** alpha for s in ended]
        np.testing.assert_allclose(scores[row, : len(ended)], sorted(totals)[::-1], atol=1e-4)
        assert trimmed(ids[row, 0]) == trimmed(early_ids[row, 0]) == ended[np.argmax(totals)]


@pytest.mark.parametrize("size", [5, 64, 997, 4096])
@pytest.mark.parametrize("beams", [1, 4, 12])
def test_two_stages_choose_what_one_stable_sort_would(size, beams):
    generator = np.random.default_rng(size)
    log_probs = generator.normal(size=(4, beams, size)).astype(np.float32)
    so_far = generator.integers(-2, 1, (4, beams)).astype(np.float32)
    log_probs[1] = log_probs[1].round()  # Ties.
    log_probs[2, :, :-1] = so_far[2, 1:] = -np.inf  # Too few to choose from, and that one last.
    log_probs[3, 0, -2 * beams :] += 10  # All in one corner.
    sums = (so_far[:, :, None] + log_probs).reshape(4, -1)
    places = np.argsort(-sums, kind="stable")[:, : 2 * beams]
    found = best_extensions(tf.constant(so_far), tf.constant(log_probs), 2 * beams)
    wanted = np.take_along_axis(sums, places, 1), places // size, places % size
    np.testing.assert_array_equal(found, wanted)


def test_greedy_search_follows_the_likeliest_ids_to_eos_or_the_limit():
    to_eos, in_circles = np.eye(4)[[2, 0, 3, 1]], np.eye(4)[[2, 0, 3, 2]]
    ids, scores = run(GreedySearch(), np.array([to_eos, in_circles]), [9, 4])
    assert [trimmed(ids[0, 0]), list(ids[1, 0, :5])] == [[2, 3, 1], [2, 3, 2, 3, 0]]
    np.testing.assert_allclose(scores[:, 0], np.log(np.e / (np.e + 3)) * np.array([3, 4]), 1e-5)


@pytest.mark.parametrize("strategy", [GreedySearch(), BeamSearch(2, 0.6)])
def test_a_prefix_is_followed_but_neither_returned_nor_scored(strategy):
    tables = random_tables(2)
    prompted = run(strategy, tables, [3] * 3, prefixes=tf.constant([[1, 3], [2, -1], [-1, -1]]))
    started = run(strategy, tables, [3] * 3, initial_ids=tf.constant([3, 2, 0]))
    np.testing.assert_array_equal(prompted[0], started[0])
    np.testing.assert_allclose(prompted[1], started[1], atol=1e-5)


def test_samples_follow_the_tempered_distribution_and_their_keys():
    tables = np.tile(np.log([1e-30, 1, 2, 3]), (1000, 4, 1))
    keys = tf.constant([[0, n] for n in range(1000)])
    ids, _ = run(Sampling(SamplingConfig(0.5), keys), tables, [1] * 1000)
    np.testing.assert_allclose(
        np.bincount(ids[:, 0, 0]) / 1000, np.array([0, 1, 4, 9]) / 14, atol=0.04
    )
    alone, _ = run(Sampling(SamplingConfig(0.5), keys[50:80]), tables[:30], [3] * 30)
    np.testing.assert_array_equal(alone[:, 0, 0], ids[50:80, 0, 0])


@pytest.mark.parametrize("strategy", [GreedySearch(), BeamSearch(3, 0.6, stop_early=False)])
@pytest.mark.parametrize("n", [1, 2, 3])
def test_constraints_hold_for_every_output(strategy, n):
    constraints = Constraints(min_length=6, no_repeat_ngram_size=n, bans_padding=True)
    ids, scores = run(strategy, 3 * random_tables(n, size=12), [9] * 3, constraints=constraints)
    assert np.isfinite(scores[:, 0]).all()
    for output in map(trimmed, ids[np.isfinite(scores)]):
        ngrams = [tuple(output[i : i + n]) for i in range(len(output) - n + 1)]
        assert len(output) >= 6 and 0 not in output and len(set(ngrams)) == len(ngrams)


STRATEGIES = [
    GreedySearch(),
    Sampling(SamplingConfig(), tf.constant([[0, n] for n in range(3)])),
    *(beam_search(rule, 2, 0.6, top_beams=2, num_forced=0) for rule in ("t2t", "hub")),
]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_output_is_blank(strategy):
    """Token 2 is a space. The rows prefer EOS at once, a space and EOS, and spaces for ever."""
    tables = 9 * np.eye(5)[[[1, 1, 1, 1, 1], [2, 1, 1, 1, 1], [2, 2, 2, 2, 2]]] + [0, 0, 0, 5, 0]
    blank = Constraints(blank_ids=tf.constant([0, 1, 2]))
    assert not (run(strategy, tables, [4] * 3)[0][:2, 0] > 2).any()
    ids, scores = run(strategy, tables, [4] * 3, constraints=blank)
    assert np.isfinite(scores[:, 0]).all()
    assert (ids[np.isfinite(scores)] > 2).any(axis=1).all()
    assert [trimmed(ids[0, 0]), trimmed(ids[1, 0])] == [[3, 1], [2, 3, 1]] or strategy.width > 1
