import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t_lite import registry
from t2t_lite.data_generators import datagen
from t2t_lite.data_generators.class_folders import ClassFolders, Folder
from t2t_lite.data_generators.encoders import spans
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.sentencepiece_encoder import SentencePieceEncoder
from t2t_lite.data_generators.text_encoder import ByteTextEncoder, SubwordTextEncoder
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.pipeline.augmentation import Augmenter, OneOf, Op, State
from t2t_lite.pipeline.examples import Examples
from t2t_lite.pipeline.training_batches import Cursor, TrainingBatches
from tests import corpus, kinds, media
from tests.support import features


class Adds(Op):
    def __init__(self, number, **names):
        super().__init__(**names)
        self.number, self.built = number, False

    def build(self, problem):
        self.built = True

    def forward(self, data, state):
        return data + self.number


def changed(text, problem, inputs, count=20):
    augment = Augmenter(problem, HParams(augmentation=text))
    return [augment({"inputs": inputs}, 0, [seed])["inputs"] for seed in range(count)]


def of_text(encoder, prefix=""):
    sides = "inputs", "targets"
    tables = (dict.fromkeys(sides, x) for x in ("symbol:default", encoder.vocab_size, encoder))
    return ProblemHParams(*tables, prefix={"inputs": prefix})


def test_one_of_samples_exactly_one_op_each_time_with_its_probability():
    op, state = (
        OneOf(Adds(1), Adds(2), Adds(4), probs=[0.8, 0.2, 0]),
        State(np.random.default_rng(0)),
    )
    counts = np.bincount([op.forward(0, state) for _ in range(2000)], minlength=8)
    np.testing.assert_allclose(counts / 2000, [0, 0.8, 0.2, 0, 0, 0, 0, 0], atol=0.03)


def test_building_and_settings_reach_every_op_and_declarations_are_joined():
    ops = [Adds(1), Adds(2), Adds(3)]
    ops[0].kinds, ops[2].kinds = frozenset({"image"}), frozenset({"audio"})
    choice = OneOf(ops[0], OneOf(*ops[1:]))
    choice.build(None)
    assert choice.set("number", 7) and not choice.set("other", 7)
    assert [(op.built, op.number) for op in ops] == [(True, 7)] * 3
    assert choice.kinds == {"image", "audio"}


@pytest.mark.parametrize(
    ("others", "probs"),
    [
        ({"inputs": "targets"}, None),
        ({"inputs": ["inputs"]}, None),
        ({"outputs": "targets"}, None),
        ({"ds_id": "a"}, None),
        ({"mode": "eval"}, None),
        ({}, [1]),
        ({}, [1.5, -0.5]),
        ({}, [0.5, 0.500001]),
        ({}, [0.5, float("nan")]),
    ],
)
def test_ops_that_disagree_and_bad_probabilities_are_refused(others, probs):
    with pytest.raises(ValueError, match=r"same|probs|mode"):
        OneOf(Adds(1), Adds(2, **others), probs=probs)
    with pytest.raises(ValueError, match="at least one"):
        OneOf()


@pytest.mark.parametrize(
    "name",
    ["colour", "crop", "erase", "flip", "resized_crop", "warp", "frequency_mask", "time_mask"],
)
def test_each_op_varies_with_its_seed_alone_and_leaves_its_input(name):
    problem, examples = kinds.task("audio" if "mask" in name else "frames", "class")
    given = np.random.default_rng(0).permuted(examples[0]["inputs"])
    given.flags.writeable = False
    found = changed(name, problem, given)
    np.testing.assert_array_equal(found, changed(name, problem, given))
    assert {(x.shape, x.dtype) for x in found} == {(given.shape, given.dtype)}
    assert len({x.tobytes() for x in found}) > 1
    if name != "resized_crop":
        np.testing.assert_allclose(changed(f"{name}:0", problem, given, 1)[0], given, atol=1e-6)


def test_masks_take_out_one_span_or_band_within_their_amount():
    problem, _ = kinds.task("audio", "class")
    noise = np.random.default_rng(0).normal(size=[25, 40]).astype(np.float32)
    for name, view in {
        "time_mask": np.ravel,
        "frequency_mask": lambda x: np.fft.rfft(x.ravel()),
    }.items():
        for masked in changed(f"{name}:0.1", problem, noise):
            gone = np.flatnonzero(np.abs(view(masked) - view(noise)) > 1e-4)
            assert np.abs(view(masked)[gone]).max(initial=0) < 1e-4
            assert not len(gone) or np.ptp(gone) < 0.25 * len(view(noise))


@pytest.mark.parametrize("cls", [SentencePieceEncoder, SubwordTextEncoder])
def test_subword_sampling_encodes_the_same_text(cls):
    encoder = cls.build_from_generator([*corpus.sentences(300), "on tw thr ee o e"] * 9, 330)
    text = "three two one ünknown_\\ <EOS> three"
    ids = np.array([*encoder.encode(text), 1])
    found = changed("subword_sampling:0.5", of_text(encoder), ids)
    assert {(encoder.decode(x[:-1]), x[-1]) for x in found} == {(text, 1)}
    assert max(map(len, found)) > len(ids)


def test_token_dropout_keeps_the_prefix_the_order_and_the_end():
    encoder = ByteTextEncoder()
    ids = np.array([*encoder.encode("tag: abcdefghijklmnopqrst"), 1])
    texts = [
        encoder.decode(x) for x in changed("token_dropout:0.5", of_text(encoder, "tag: "), ids, 50)
    ]
    assert all(t.startswith("tag:") and t.endswith("<EOS>") for t in texts)
    assert all(list(t[4:-5]) == sorted(t[4:-5]) for t in texts)
    assert np.mean([len(t[4:-5]) for t in texts]) == pytest.approx(10.5, abs=1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("flip", "flip cannot change inputs that are symbol"),
        ("token_dropuot", "Did you mean token_dropout"),
        ("token_dropout:2", "below 1"),
        ("token_dropout:much", "token_dropout:much"),
        ("token_dropout|fresh_spans", "same inputs"),
        ("subword_sampling", "vocabulary of subwords"),
    ],
)
def test_what_cannot_apply_is_refused(text, words):
    with pytest.raises(UserError, match=words):
        Augmenter(of_text(ByteTextEncoder()), HParams(augmentation=text))


def test_augmented_batches_are_the_same_after_a_resume_and_in_any_share(tmp_path):
    datagen.generate(
        ClassFolders(Folder(media.stripes_folder(tmp_path / "files", 4))), tmp_path / "data"
    )
    data, hparams = StoredData(tmp_path / "data"), registry.hparams("resnet_lite")
    hparams.parse("batch_size=8,augmentation=default+flip|none")
    source = TrainingBatches(Examples(data, "train", data.problem_hparams(), hparams), hparams, 0)
    first, second = (
        batch["inputs"] for batch, _ in itertools.islice(source.iterate_from(Cursor()), 2)
    )
    assert {x.tobytes() for x in first}.isdisjoint(x.tobytes() for x in second)
    for worker in range(3):
        share, _ = next(source.iterate_from(Cursor(1, 0), (worker, 3)))
        np.testing.assert_array_equal(share["inputs"], second[worker::3])


@given(st.integers(2, 300), st.sampled_from([0.15, 0.5, 0.9]), st.integers(0, 9))
def test_corrupted_spans_restore_to_the_text_and_keep_their_lengths(length, density, seed):
    ids, marks = list(range(1000, 1000 + length)), list(range(2, 12))
    hidden, count = spans.counts(length, density, 3, len(marks))
    inputs, targets = spans.corrupt(ids, hidden, count, marks, np.random.default_rng(seed))
    assert abs(hidden - length * density) <= 1
    assert (len(inputs), len(targets)) == (length - hidden + count + 1, hidden + count + 1)
    assert not any(a in marks and b in marks for a, b in itertools.pairwise(inputs))
    assert spans.restore(inputs, targets, marks) == (ids, hidden, count)


def test_only_the_word_default_stands_for_the_problems_own():
    hparams = registry.hparams("basic_1").parse("augmentation=default_crop")
    with pytest.raises(UserError, match="'default_crop'"):
        Augmenter(features(), hparams)
