"""`--clean`, and the measurements of how two sides relate."""

import random

import pytest

from t2t_lite.data_generators.records import similarity
from tests import corpus
from tests.support import assert_refused, call, read_json, succeed

WORDS = corpus.words(300)


def sentences(count):
    generator = random.Random(0)
    return [" ".join(generator.choices(WORDS, k=generator.randint(5, 15))) for _ in range(count)]


def translate(text):
    return text.translate(str.maketrans("klmpstaiu", "bdfghreoy"))


SENTENCES = sentences(200)
TRANSLATIONS = [(x, translate(x)) for x in SENTENCES[:190]]
FAULTS = [*TRANSLATIONS[:3], *((x, x) for x in SENTENCES[190:194]), (SENTENCES[195], "be")]


def generate(pairs, folder, **flags):
    file = corpus.table(folder / "pairs.tsv", pairs)
    flags |= {"train_file": file, "eval_file": file, "targets_type": "text"}
    said = succeed(call("datagen", data_dir=folder / "data", **flags)).err
    splits = read_json(folder / "data/datagen.json")["splits"]
    assert not splits["dev"]["dropped"]
    return splits["train"]["dropped"], said


def test_datagen_says_what_clean_would_drop_and_clean_drops_it(tmp_path):
    dropped, said = generate(TRANSLATIONS + FAULTS, tmp_path)
    assert not dropped and "would drop training pairs: copy 4, duplicate 3, length_ratio 1." in said
    dropped, said = generate(TRANSLATIONS + FAULTS, tmp_path, clean=True)
    assert dropped == {"copy": 4, "duplicate": 3, "length_ratio": 1} and "would drop" not in said


def test_a_flag_overrules_clean(tmp_path):
    flags = {"clean": True, "drop_copies": False, "max_length_ratio": 100}
    assert generate(TRANSLATIONS + FAULTS, tmp_path, **flags)[0] == {"duplicate": 3}


@pytest.mark.parametrize(
    "pairs",
    [
        [(x, x.replace("k", "c")) for x in WORDS + WORDS[:50]],
        [(x, x.replace("kaka", "caca")) for x in SENTENCES],
        [(x, translate(SENTENCES[-n][: 3 + n % 40])) for n, x in enumerate(SENTENCES)],
    ],
    ids=["spelling", "correction", "answers"],
)
def test_clean_keeps_what_is_right_for_the_task(pairs, tmp_path):
    assert not generate(pairs, tmp_path, clean=True)[0]


def test_clean_is_refused_without_two_sides_of_text(tmp_path):
    file = corpus.write(tmp_path / "text", SENTENCES)
    assert_refused(
        call("datagen", data_dir=tmp_path / "d", train_targets=file, clean=True), "--clean"
    )


def test_overlap_counts_the_targets_trigrams():
    assert similarity.overlap(["Walking", "go"], ["walked", "GO"]) == (2 + 1) / (4 + 1)


@pytest.mark.parametrize(
    ("change", "least", "most"),
    [
        (translate, 0.7, 1),
        (lambda x: x[::-1], 0, 0.3),
        (lambda x: WORDS[WORDS.index(x) - 1], 0.45, 0.55),
    ],
    ids=["a cipher", "reversal", "another word"],
)
def test_monotonicity_tells_kept_order_from_reversed_and_none(change, least, most):
    sides = ([list(x.encode()) for x in side] for side in (WORDS, map(change, WORDS)))
    assert least <= similarity.monotonicity(*sides) <= most
