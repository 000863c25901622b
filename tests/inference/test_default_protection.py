"""Which models protect without being asked, and how they read capitals."""

import pytest

from t2t_lite.inference.protection.truecasing import Truecaser
from tests.inference.echo import SENTENCES
from tests.inference.fakes import rewriting, seen

KEEPS_SPANS = SENTENCES | {"keeps_spans": True, "rare_capitals": True}
VOCABULARY = ["the", "a", "in", "dog", "sleeps", "The", "In", "Paris", "PDF", "X1", "see", "See"]


def model_of(rewrite=str.upper, corpus=KEEPS_SPANS, augmentation="default+sentinels"):
    model = rewriting(rewrite, corpus)
    model.predictor.engine.hparams.augmentation = augmentation
    return model


def encode(text):
    """A known word is one token, and any other is spelled."""
    known = {word: [i] for i, word in enumerate(VOCABULARY)}
    return [i for word in text.split() for i in known.get(word, [100] * len(word))]


@pytest.mark.parametrize(
    ("settings", "protect", "expected"),
    [
        ({}, None, "SEE %s"),
        ({}, "off", "SEE %S"),
        ({"corpus": SENTENCES}, None, "SEE %S"),
        ({"augmentation": "default"}, None, "SEE %S"),
    ],
)
def test_a_model_protects_if_it_was_trained_for_it(settings, protect, expected):
    assert model_of(**settings).decode(["see %s"], protect=protect) == [expected]


def test_only_a_line_with_a_prefix_loses_the_default_protection():
    found = model_of().search(["see %s", "", "see %d"], prefixes=["", "", "Siehe"])
    assert [[x.text for x in outputs] for outputs in found] == [["SEE %s"], [], ["Siehe %D"]]


@pytest.mark.parametrize(
    ("line", "read"),
    [
        ("I ❤️ my dog", "I X1 my dog"),
        ("my dog 👩🏽‍🚀🇩🇪", "my dog"),
        ("🎉 my dog", "my dog"),
        ("© my dog™", "© my dog™"),
    ],
)
def test_emoji_come_through(line, read):
    model = model_of()
    assert (model.decode([line]), seen(model)) == ([line.upper()], [read])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("THE DOG SLEEPS IN PARIS", "The dog sleeps in Paris"),
        ("SEE THE PDF IN X1", "See the PDF in X1"),
        ("The Dog Sleeps in Paris", "The dog sleeps in Paris"),
        *[(x, x) for x in ("PDF", "The Dog sleeps In Paris", "Ana Maria Lopez In Paris", "İİ 12")],
    ],
)
def test_capitals_are_read_in_the_vocabularys_usual_case(text, expected):
    assert Truecaser(encode)(text) == expected


@pytest.mark.parametrize(("is_rare", "read"), [(True, "See the X1"), (False, "SEE THE X1")])
def test_an_input_in_capitals_gets_an_output_in_capitals_around_its_spans(
    is_rare, read, monkeypatch
):
    monkeypatch.setattr("t2t_lite.inference.constrained.Truecaser", lambda _: Truecaser(encode))
    outputs = {"See the X1": "Sieh das X1", "SEE THE X1": "SIEH DAS X1"}
    model = model_of(outputs.get, KEEPS_SPANS | {"rare_capitals": is_rare})
    assert (model.decode(["SEE THE %s"]), seen(model)) == (["SIEH DAS %s"], [read])
