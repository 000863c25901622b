"""The augmentations that prepare a model for real text."""

import re

import numpy as np
import pytest
from rapidfuzz.distance import DamerauLevenshtein

from t2t_lite.data_generators.text_encoder import ByteTextEncoder, TokenTextEncoder
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.pipeline.augmentation import Augmenter
from tests.inference.fakes import rewriting, seen
from tests.support import features

BYTES = ByteTextEncoder()


def augmented(op, source, target, prefix="", encoder=BYTES):
    """The distinct pairs that an op makes of one, apart from that one itself."""
    problem = features("text", 258)
    problem.vocabulary = dict.fromkeys(problem.modality, encoder)
    problem.prefix = {"inputs": prefix}
    augment = Augmenter(problem, HParams(augmentation=f"{op}:0.9"))
    texts = {"inputs": prefix + source, "targets": target}
    example = {side: np.array([*BYTES.encode(text), 1]) for side, text in texts.items()}
    changed = (augment(example, 0, [seed]).values() for seed in range(60))
    pairs = {tuple(BYTES.decode(ids[:-1]) for ids in pair) for pair in changed}
    return pairs - {(prefix + source, target)}


def test_training_masks_an_input_as_the_decoder_does():
    source, target = "Copy {a} to <b>my</b> %s, {b}", "Nach <b>mein</b> %s {b} {a} kopieren"
    (model := rewriting(str)).decode([source], protect="on")
    assert augmented("sentinels", source, target) == {(*seen(model), "Nach mein X2 X3 X1 kopieren")}


@pytest.mark.parametrize("pair", [("Copy %s", "Kopieren"), ("X1 has %s", "X1 hat %s")])
def test_a_pair_whose_sentinels_would_mislead_is_not_masked(pair):
    assert not augmented("sentinels", *pair)


def test_a_name_or_a_number_is_replaced_alike_on_both_sides():
    pairs = augmented("injection", "with Maria at 12 now", "um 12 mit Maria")
    for source, target in pairs:
        name, number = re.fullmatch(r"with ([A-Z][a-z]+) at (\d+) now", source).groups()
        assert target == f"um {number} mit {name}"
    assert len(pairs) > 30


def test_injected_words_keep_their_order_and_leave_the_rest_alone():
    injected = re.compile(r"^(?:X?\d+ )+| X?\d+")
    pairs = augmented("injection", "a dog runs.", "Ein Hund läuft.")
    for source, target in pairs:
        assert re.findall(r"X?\d+", source) == re.findall(r"X?\d+", target) != []
        assert [injected.sub("", x) for x in (source, target)] == ["a dog runs.", "Ein Hund läuft."]
    assert len(pairs) > 20


def test_a_typo_is_one_edit_and_spares_the_prefix_and_copied_words():
    prefix, source, target = "translate this: ", "Maria sleeps.", "Maria schläft."
    pairs = augmented("typos", source, target, prefix)
    without_stops = prefix + source[:-1], target[:-1]
    assert without_stops in pairs and len(pairs) > 5
    for typed, written in pairs - {without_stops}:
        assert typed.startswith(f"{prefix}Maria s") and written == target
        assert DamerauLevenshtein.distance(typed, prefix + source) == 1


def test_only_an_untranslated_pair_is_tagged():
    tag = BYTES.decode([1])
    assert augmented("tagged_copies", "a dog", "a dog", "do: ") == {(f"{tag}do: a dog", "a dog")}
    for pair in [("a dog", "ein Hund"), ("a dog", "dog"), ("021 483", "021 483")]:
        assert not augmented("tagged_copies", *pair)


def test_a_vocabulary_of_words_is_refused():
    with pytest.raises(UserError, match="typos needs text in subwords"):
        augmented("typos", "a", "a", encoder=TokenTextEncoder(None, vocab_list=["a"]))
