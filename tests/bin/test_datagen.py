import pytest

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import have_same_ids
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.importers.opening import open_model
from t2t_lite.pipeline.examples import Examples
from t2t_lite.store.data_dir import DataDir
from tests import corpus
from tests.support import assert_refused, call, read_json, snapshot, succeed


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def generate(tmp_path, data):
    def generate(inputs, targets, **flags):
        for name, text in {"in": inputs, "out": targets}.items():
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        files = {"train_inputs": tmp_path / "in", "train_targets": tmp_path / "out"}
        return call("datagen", data_dir=data, **files, **flags)

    return generate


def stored_pairs(data_dir, split="train"):
    data = StoredData(data_dir)
    problem = data.problem_hparams()
    examples = Examples(data, split, problem, HParams())

    def text(example, feature):
        ids = example[feature].tolist()
        return problem.vocabulary[feature].decode(
            ids[:-1] if problem.feature(feature).has_eos else ids
        )

    return sorted(
        tuple(text(example, feature) for feature in ("inputs", "targets"))
        for example in examples.read(range(len(examples)))
    )


def counts(data_dir, split="train"):
    found = read_json(data_dir / "datagen.json")["splits"][split]
    return found["read"], found["kept"], found["dropped"]


def dropped(data_dir):
    header, *rows = (data_dir / "dropped.text_files.tsv").read_text().splitlines()
    assert header == "split\tline\treason\tfile" and all(row.count("\t") == 3 for row in rows)
    return [row.removesuffix("\t") for row in rows]


@pytest.mark.parametrize("vocab_type", ["sentencepiece", "subword", "character"])
def test_odd_characters_shift_no_line(generate, data, vocab_type):
    succeed(generate("a\rb\nc\u2028d\ne\n", "x\ny\x85z\n<EOS>\n", vocab_type=vocab_type))
    assert stored_pairs(data) == [("a\rb", "x"), ("c\u2028d", "y\x85z"), ("e", "<EOS>")]


def test_a_word_vocabulary_keeps_the_commonest_words(generate, data):
    succeed(generate("a a b\n", "a c c\n", vocab_type="token", approx_vocab_size=5))
    assert stored_pairs(data) == [("a a <UNK>", "a c c")]


def test_a_blank_line_drops_its_pair_and_is_reported(generate, data):
    result = succeed(generate("a\n\nc\n", "x\ny\nz\n"))
    assert stored_pairs(data) == [("a", "x"), ("c", "z")]
    assert dropped(data) == ["train\t2\tempty"]
    assert "read 3, kept 2, dropped 1 (empty 1)" in result.err
    assert result.out == ""


def test_read_equals_kept_plus_dropped(tmp_path, data):
    rows = ["a\tx", "a " * 50 + "\tx", "b\ty", "\ty", "no tab", *["c\tz"] * 4, "d\t" + "x " * 50]
    table = corpus.write(tmp_path / "t.tsv", rows)
    succeed(call("datagen", data_dir=data, train_file=table, max_length=20))
    assert counts(data) == (10, 6, {"too_long": 2, "empty": 1, "missing_column": 1})
    reasons = ["2\ttoo_long", "4\tempty", "5\tmissing_column", "10\ttoo_long"]
    assert dropped(data) == [f"train\t{reason}" for reason in reasons]


def test_a_dev_set_is_held_out_and_no_pair_is_lost(generate, data):
    lines = [f"line {n}" for n in range(200)]
    succeed(generate("\n".join(lines), "\n".join(lines).upper()))
    train, dev = stored_pairs(data), stored_pairs(data, "eval")
    assert len(dev) == 10
    assert sorted(train + dev) == sorted((line, line.upper()) for line in lines)


@pytest.mark.parametrize(
    ("inputs", "targets", "words"),
    [
        ("a\nb\nc\n", "x\ny\n", ["in has 3 lines", "out has 2"]),
        ("a\nb\n", "x\ncafé noir\n".encode("latin-1"), ["out, line 2", "--encoding"]),
        ("\n\n", "x\ny\n", ["no usable pair", "empty 2"]),
        ("", "", ["no usable pair"]),
    ],
)
def test_bad_files_are_refused_and_leave_nothing(generate, data, inputs, targets, words):
    assert_refused(generate(inputs, targets), *words)
    assert not data.exists()


def test_dropping_every_pair_is_an_error(generate, data):
    assert_refused(generate("a b c\n", "x y z\n", max_length=2), "no usable", "too_long 1")
    assert not data.exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({}, ["--train_inputs", "--problem"]),
        ({"train_inputs": "nowhere", "train_targets": "b"}, ["nowhere"]),
        ({"train_file": "nowhere", "vocab_type": "token"}, ["Cannot read nowhere"]),
        ({"train_inputs": "a"}, ["--train_targets"]),
        ({"train_inputs": "a", "train_file": "b"}, ["--train_inputs", "--train_file"]),
        ({"problem": "g2p_cmudic"}, ["Did you mean g2p_cmudict"]),
        ({"problem": "g2p_cmudict", "train_file": "b"}, ["--train_file", "--problem"]),
        ({"problem": "g2p_cmudict", "approx_vocab_size": 9}, ["vocabulary is fixed"]),
        ({"train_input": "a"}, ["Did you mean --train_inputs"]),
        ({"vocab_type": "bpe"}, ["sentencepiece"]),
        ({"approx_vocab_size": "many"}, ["approx_vocab_size"]),
    ],
)
def test_bad_flags_are_refused(data, flags, words):
    assert_refused(call("datagen", data_dir=data, **flags), *words)
    assert not data.exists()


def test_an_edited_corpus_is_rebuilt_and_an_unchanged_one_is_not(generate, data):
    succeed(generate("a\n", "x\n"))
    before = snapshot(data)
    assert "up to date" in succeed(generate("a\n", "x\n")).err
    assert snapshot(data) == before
    succeed(generate("a\n", "y\n"))
    assert stored_pairs(data) == [("a", "y")]


def test_a_failed_second_run_leaves_the_first_whole(generate, data):
    succeed(generate("a\n", "x\n"))
    assert_refused(generate("a\nb\n", "x\n"))
    assert stored_pairs(data) == [("a", "x")]


def test_a_directory_that_a_trainer_reads_is_not_changed(generate, data):
    succeed(generate("a\n", "x\n"))
    before = snapshot(data)
    with DataDir(data).read_lock():
        assert "up to date" in succeed(generate("a\n", "x\n")).err
        assert_refused(generate("a\n", "y\n"), "trainer", data, "another --data_dir")
    assert snapshot(data) == before
    succeed(generate("a\n", "y\n"))
    assert stored_pairs(data) == [("a", "y")]


def test_a_missing_shard_is_noticed_and_mended(generate, data):
    succeed(generate("a\n", "x\n"))
    (data / "text_files-train-00000-of-00001").unlink()
    with pytest.raises(UserError, match="are missing"):
        StoredData(data)
    succeed(generate("a\n", "x\n"))
    assert stored_pairs(data) == [("a", "x")]


def test_the_vocabulary_grows_with_the_corpus(tmp_path):
    sizes = [corpus.TextFiles(corpus.files(tmp_path, n)).approx_vocab_size for n in (50, 50_000)]
    assert 512 == sizes[0] < sizes[1] < 8192


def test_a_models_vocabulary_can_be_reused(generate, data, model_dir):
    succeed(generate("six\n", "sechs\n", vocab_from=model_dir))
    assert stored_pairs(data) == [("six", "sechs")]
    assert have_same_ids(StoredData(data).problem_hparams(), open_model(model_dir).problem)


def test_a_problem_reads_its_directory_as_the_flags_made_it(generate, data):
    succeed(generate("a\n", "x\n", vocab_type="character", inputs_prefix="b"))
    (example,) = registry.problem("text_files").dataset("train", data).as_numpy_iterator()
    assert example["inputs"].tolist() == [ord("b") + 2, ord("a") + 2, 1]
    found = registry.problem("text_files_rev").get_hparams(data_dir=data)
    assert (found.vocab_size["inputs"], found.prefix) == (258, {"inputs": "", "targets": "b"})
