"""WMT and CNN/Daily Mail, on small archives of the real layout."""

import shutil
from unittest import mock

import pytest

from t2t_lite import registry
from t2t_lite.data_generators import datagen, translate
from t2t_lite.data_generators.records import tfrecord
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.text_encoder import SubwordTextEncoder
from t2t_lite.errors import UserError
from tests.data_generators import sources
from tests.support import assert_refused, call, snapshot, succeed

GERMAN = [
    "training-parallel-nc-v13/news-commentary-v13.de-en.{}",
    "commoncrawl.de-en.{}",
    "training/europarl-v7.de-en.{}",
]
FRENCH = [
    "commoncrawl.fr-en.{}",
    "training/europarl-v7.fr-en.{}",
    "training/news-commentary-v9.fr-en.{}",
    "giga-fren.release2.fixed.{}.gz",
    "un/undoc.2000.fr-en.{}",
]
SMALL = "baseline-1M-enfr/baseline-1M_"


@pytest.fixture(autouse=True)
def _offline():
    with sources.offline():
        yield


def stored_text(folder, pattern):
    (vocabulary,) = folder.glob("vocab.*")
    encoder = SubwordTextEncoder(vocabulary)
    examples = (tfrecord.parse(c) for path in folder.glob(pattern) for _, c in tfrecord.scan(path))
    return sorted(
        tuple(encoder.decode(e[f], True) for f in ("inputs", "targets")) for e in examples
    )


def pairs_of(members, language):
    return sorted(
        (f"{member.format('en')} {word}", f"{member.format(language)} {word}")
        for member in members
        for word in ("one", "three")
    )


@pytest.mark.parametrize(
    ("name", "size", "train", "dev"),
    [
        ("translate_ende_wmt32k", 32768, GERMAN, "dev/newstest2013.{}"),
        ("translate_ende_wmt8k", 8192, GERMAN, "dev/newstest2013.{}"),
        ("translate_enfr_wmt32k", 32768, FRENCH, "dev/newstest2013.{}"),
        ("translate_enfr_wmt_small8k", 8192, [SMALL + "train.{}"], SMALL + "valid.{}"),
    ],
)
def test_wmt_has_the_corpora_and_file_names_of_t2t(name, size, train, dev, tmp_path):
    data, language = tmp_path / "data", name[12:14]
    counts = datagen.generate(name, data, tmp_dir=sources.write_all(tmp_path / "raw"))
    assert (data / f"vocab.{name}.{size}.subwords").is_file()
    assert stored_text(data, f"{name}-train-000??-of-00100") == pairs_of(train, language)
    assert stored_text(data, f"{name}-dev-00000-of-00001") == pairs_of([dev], language)
    corpora = len(train)
    assert counts["train"] == {
        "read": 3 * corpora,
        "kept": 2 * corpora,
        "dropped": {"empty": corpora},
    }
    assert not (tmp_path / "raw/README").exists()
    assert registry.problem(name).get_hparams(data_dir=data).target_space_id == 0


def test_the_published_vocabulary_is_used_as_it_is(golden, tmp_path):
    name, data = "vocab.translate_ende_wmt32k.32768.subwords", tmp_path / "data"
    data.mkdir()
    shutil.copyfile(golden / name, data / name)
    datagen.generate("translate_ende_wmt32k", data, tmp_dir=sources.write_all(tmp_path / "raw"))
    assert (data / name).read_bytes() == (golden / name).read_bytes()
    assert stored_text(data, "*-train-*") == pairs_of(GERMAN, "de")


def test_a_second_run_does_nothing_until_a_corpus_changes(tmp_path):
    raw, data = sources.write_all(tmp_path / "raw"), tmp_path / "data"
    flags = {"problem": "translate_enfr_wmt_small8k", "data_dir": data, "tmp_dir": raw}
    succeed(call("datagen", **flags))
    assert "up to date" in succeed(call("datagen", **flags)).err
    (raw / f"{SMALL}train.en").write_text("a\nb\nc\n")
    succeed(call("datagen", **flags))
    assert [inputs for inputs, _ in stored_text(data, "*-train-*")] == ["a", "b", "c"]
    before = snapshot(data)
    (raw / f"{SMALL}train.en").write_text("a\nb\n")
    assert_refused(call("datagen", **flags), "train.en has 2 lines", "train.fr has 3")
    assert snapshot(data) == before


def test_a_download_that_fails_says_where_to_put_the_file(tmp_path):
    flags = {"data_dir": tmp_path / "data", "tmp_dir": tmp_path}
    with mock.patch("urllib.request.urlopen", side_effect=OSError("no route")):
        result = call("datagen", problem="translate_ende_wmt8k", **flags)
    name = "training-parallel-nc-v13.tgz"
    assert_refused(result, f"http://data.statmt.org/wmt18/translation-task/{name}", tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_stories_are_split_at_their_highlights_and_all_are_counted(tmp_path):
    stories = {
        "http://cnn/1": "(CNN) -- It rained\n\n“Wet,” he said.\n\n"
        "@highlight\n\nRain\n\n@highlight\n\nWet!",
        "http://dailymail/2": "By\nA Reporter\n(Updated)\n\n@highlight\n\nSaid ‘no’\n",
        "http://cnn/3": "\n@highlight\n\nOnly this\n",
        "http://cnn/4": "Only that.\n",
        "http://cnn/6": "Dev\n@highlight\nD",
        "http://dailymail/7": "Test\n@highlight\nT",
    }
    lists = {
        "all_train.txt": [*list(stories)[:4], "http://cnn/5"],
        "all_val.txt": ["http://cnn/6"],
        "all_test.txt": ["http://dailymail/7"],
    }
    sources.write_stories(tmp_path, stories, lists)
    name, data = "summarize_cnn_dailymail32k", tmp_path / "data"
    datagen.generate(name, data, tmp_dir=tmp_path)
    assert (data / f"vocab.{name}.32768.subwords").is_file()
    assert stored_text(data, f"{name}-train-*-of-00100") == [
        ("(CNN) -- It rained. “Wet,” he said.", "Rain. Wet!"),
        ("By. A Reporter. (Updated)", "Said ‘no’"),
    ]
    assert stored_text(data, f"{name}-dev-*-of-00010") == [("Dev.", "D.")]
    assert stored_text(data, f"{name}-test-*-of-00010") == [("Test.", "T.")]
    assert (data / f"dropped.{name}.tsv").read_text().splitlines()[1:] == [
        "train\t3\tno_article\t",
        "train\t4\tno_highlights\t",
        "train\t5\tmissing_story\t",
    ]


class Mixed(translate.TranslateProblem):
    def source_data_files(self, dataset_split):
        return [["mixed.tgz", ("a.sgm", "b.sgm")], ["mixed.tgz", ("tsv", 2, 1, "t/*.tsv.gz")]]


@pytest.fixture
def mixed(tmp_path):
    members = {
        "a.sgm": '<srcset>\n<seg id="1">a &amp; b</seg>\n<seg id="2"></seg>\n',
        "b.sgm": '<refset>\n<seg id="1">x > y</seg>\n<seg id="2">z</seg>\n',
        "t/1.tsv.gz": "7\tzwei\ttwo\nstray\n",
    }
    return sources.write_tar(tmp_path / "mixed.tgz", members).parent


PAIRS = [{"inputs": "a &amp; b", "targets": "x > y"}, {"inputs": "two", "targets": "zwei"}]


def test_sgml_and_tsv_corpora(mixed):
    expected = [Dropped("markup"), PAIRS[0], Dropped("empty"), PAIRS[1], Dropped("missing_column")]
    for _ in range(2):  # Unpacked, and as found.
        assert list(Mixed().generate_samples("", str(mixed), "train")) == expected
    assert list(Mixed().generate_text_for_vocab("", str(mixed)))[-2:] == ["two", "zwei"]


def test_a_subclass_that_looks_into_the_samples_gets_only_samples(mixed, caplog):
    class Shouting(Mixed):
        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            for sample in super().generate_samples(data_dir, tmp_dir, dataset_split):
                yield sample["targets"].upper()

    assert list(Shouting().generate_samples("", str(mixed), "train")) == ["X > Y", "ZWEI"]
    assert "read 5, kept 2, dropped 3" in caplog.text


def test_compiled_files_serve_only_when_their_sources_are_gone(mixed):
    stale = mixed / "mixed-compiled-train.lang1"
    for path in (stale, stale.with_suffix(".lang2")):
        path.write_text("old\n")
    stem = translate.compile_data(mixed, Mixed().source_data_files("train"), stale.stem)
    assert stem == str(mixed / stale.stem)
    assert stale.read_text() == "a &amp; b\ntwo\n"
    for name in ("mixed.tgz", "a.sgm"):
        (mixed / name).unlink()
    assert list(Mixed().generate_samples("", str(mixed), "train")) == PAIRS


def test_what_t2t_did_with_its_cleaner_is_refused(tmp_path):
    with pytest.raises(UserError, match="datatypes_to_clean"):
        translate.compile_data(tmp_path, [], "joined", ["txt"])
    with pytest.raises(UserError, match="TMX"):
        translate.compile_data(tmp_path, [["a.tmx.gz", ("tmx", "a.tmx.gz")]], "joined")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("second", ["train", "eval"])
def test_archives_whose_members_have_one_name_are_refused(second, tmp_path):
    class Twins(translate.TranslateProblem):
        def source_data_files(self, dataset_split):
            archives = ["a.tgz"] * (dataset_split == "train") + ["b.tgz"] * (
                dataset_split == second
            )
            return [[archive, ("x.en", "x.de")] for archive in archives]

    for name in "ab":
        sources.write_tar(tmp_path / f"{name}.tgz", {"x.en": name, "x.de": name})
    with pytest.raises(UserError, match=r"a\.tgz and b\.tgz both hold x\.de"):
        datagen.generate(Twins(), tmp_path / "data", tmp_dir=tmp_path)
