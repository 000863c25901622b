"""Problems of a user's own, with their hooks and datagen's flags."""

from unittest import mock

import pytest

from t2t_lite.data_generators import datagen, generator_utils, text_iterators, text_problems
from t2t_lite.data_generators.catalogue.algorithmic import AlgorithmicReverseBinary40Test
from t2t_lite.data_generators.encoders import outliers
from t2t_lite.data_generators.mixture import MixtureProblem, Task
from t2t_lite.data_generators.problem import Problem
from t2t_lite.data_generators.span_corruption import SpanCorruptionProblem
from t2t_lite.data_generators.text_encoder import ByteTextEncoder
from t2t_lite.data_generators.user_data import survey
from t2t_lite.errors import UserError
from t2t_lite.training import trainer
from tests import corpus
from tests.support import TINY, snapshot


def stored(problem, folder, split="train"):
    """The inputs and targets as text."""
    encoders = problem.get_feature_encoders(folder)
    return sorted(
        tuple(encoders[f].decode(x[f][: -1 if len(x[f]) > 1 else 1].tolist()) for f in encoders)
        for x in problem.dataset(split, folder).as_numpy_iterator()
    )


@pytest.mark.parametrize("name", [" a", "a\t", "a\nb", "\ufeffa", ""])
def test_a_class_name_that_would_not_read_back_is_refused(name, tmp_path):
    class Odd(corpus.ToyClasses):
        def class_labels(self, data_dir):
            return ["plain", name]

    with pytest.raises(UserError, match=r"cannot be stored|blank name"):
        datagen.generate(Odd(), tmp_path)


def test_a_byte_order_mark_in_a_label_makes_no_class(tmp_path):
    table = corpus.write(tmp_path / "t", ["text\tlabel", "a\tx", "b\t\ufeffx", "c\ty"])
    problem = corpus.TextFiles(corpus.TableFile(table))
    datagen.generate(problem, tmp_path / "data")
    assert stored(problem, tmp_path / "data") == [("a", "x"), ("b", "x"), ("c", "y")]


def test_a_failed_problem_leaves_no_unshuffled_shards(tmp_path):
    class Failing(Problem):
        def generate_data(self, data_dir, tmp_dir, task_id=-1):
            paths = self.training_filepaths(data_dir, 2, shuffled=False)
            generator_utils.generate_files([{"targets": [2, 1]}], paths)
            raise UserError("The dev set is gone.")

    with pytest.raises(UserError, match="is gone"):
        datagen.generate(Failing(), tmp_path)
    assert not list(tmp_path.glob("failing*"))


class Pairs(corpus.Small, text_problems.Text2TextProblem):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        return [{"inputs": "one two", "targets": "eins zwei"}]


@pytest.mark.parametrize("flags", [{}, {"vocab_type": "token"}])
def test_feature_encoders_may_extend_those_of_the_base_class(flags, tmp_path):
    class Extending(Pairs):
        def feature_encoders(self, data_dir):
            return {**super().feature_encoders(data_dir), "targets": ByteTextEncoder()}

    datagen.generate(Extending(), tmp_path, **flags)
    assert stored(Extending(), tmp_path) == [("one two", "eins zwei")]


def test_flags_override_properties_for_one_run_and_the_problems_own_code_sees_them(tmp_path):
    class AsInT2T(Pairs):
        @property
        def approx_vocab_size(self):
            return super().approx_vocab_size * 2

        @property
        def vocab_type(self):
            return "subword"

        @property
        def vocab_filename(self):
            assert type(self) is AsInT2T
            return f"vocab.mine.{self.vocab_type}.{self.approx_vocab_size}"

    problem = AsInT2T()
    datagen.generate(problem, tmp_path, vocab_type="token", approx_vocab_size=5)
    assert (tmp_path / "vocab.mine.token.5").read_text().split()[2:] == ["<UNK>", "one", "two"]
    assert problem.vocab_filename == "vocab.mine.subword.128"


@pytest.mark.parametrize("flag", [{"vocab_type": "character"}, {"approx_vocab_size": 9}])
def test_vocabulary_flags_are_refused_where_the_encoders_ignore_them(flag, tmp_path):
    datagen.generate(corpus.ToyTwoVocabularies(), tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(UserError, match="vocabulary is fixed"):
        datagen.generate(corpus.ToyTwoVocabularies(), tmp_path, **flag)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("vocab_type", ["sentencepiece", "subword", "token"])
def test_a_huge_pair_does_not_change_the_vocabulary(vocab_type, tmp_path):
    usual = [{"inputs": x, "targets": corpus.translate(x)} for x in corpus.sentences(200)]
    huge = dict.fromkeys(["inputs", "targets"], " ".join(f"zq{n % 97}" for n in range(5000)))
    vocabularies = []
    for name, samples in {"usual": usual, "huge": [*usual[:7], huge, *usual[7:]]}.items():
        problem = type("Mine", (Pairs,), {"generate_samples": lambda *_, x=samples: x})()
        counts = datagen.generate(
            problem, tmp_path / name, vocab_type=vocab_type, approx_vocab_size=300
        )
        assert counts["train"]["kept"] == len(samples)
        vocabularies += [path.read_bytes() for path in (tmp_path / name).glob("vocab.*")]
    assert len(vocabularies) == 2 and vocabularies[0] == vocabularies[1]


@pytest.mark.parametrize(
    ("lengths", "longest_is_outlier"),
    [
        ({30: 2000, 5_000_000: 2}, True),
        ({30: 20, 100_000: 2}, True),
        ({30: 2000, 4000: 2}, False),
        ({60: 1000, 50_000: 1000}, False),  # Documents and their titles.
        ({100: 10_000_000, 50_000: 20}, False),  # Too little text to matter.
    ],
)
def test_outliers_are_rare_and_far_longer_than_the_rest(lengths, longest_is_outlier):
    limit = outliers.length_limit(lengths)
    assert min(lengths) <= limit
    assert (max(lengths) > limit) == longest_is_outlier


@pytest.fixture(scope="module")
def lenders(tmp_path_factory):
    """Untrained models with vocabularies of words: of text, and of classes."""
    folder = tmp_path_factory.mktemp("lenders")
    problems = {"text": corpus.TextFiles(corpus.files(folder, 19)), "classes": corpus.ToyClasses()}
    for name, problem in problems.items():
        datagen.generate(problem, folder / f"{name}.data", vocab_type="token")
        settings = {"hparams": TINY, "train_steps": 1, "precision": "float32"}
        trainer.train(folder / f"{name}.data", folder / name, **settings)
    return folder


class Encoding(Pairs):
    def generate_encoded_samples(self, data_dir, tmp_dir, dataset_split):
        samples = self.generate_samples(data_dir, tmp_dir, dataset_split)
        vocabulary = self.get_or_create_vocab(data_dir, tmp_dir)
        return text_iterators.text2text_generate_encoded(samples, vocabulary)


class Writing(Pairs):
    def generate_data(self, data_dir, tmp_dir, task_id=-1):
        raise AssertionError("It is refused before this.")


@pytest.mark.parametrize("problem", [Encoding, Writing])
@pytest.mark.parametrize("name", ["max_length", "inputs_prefix", "vocab_from"])
def test_a_flag_that_the_problems_own_code_may_pass_over_is_refused(
    problem, name, lenders, tmp_path
):
    flags = {"max_length": 2, "inputs_prefix": "say ", "vocab_from": lenders / "text"}
    with pytest.raises(UserError, match=f"by itself. Drop --{name}"):
        datagen.generate(problem(), tmp_path, **{name: flags[name]})


def test_a_classifier_lends_no_vocabulary_to_targets_of_text(lenders, tmp_path):
    with pytest.raises(UserError, match="The targets are text"):
        datagen.generate(Pairs(), tmp_path, vocab_from=lenders / "classes")


def test_classes_keep_their_names_under_the_vocabulary_of_a_model_of_text(lenders, tmp_path):
    datagen.generate(corpus.ToyClasses(), tmp_path, vocab_from=lenders / "text")
    assert ("five", "with five") in stored(corpus.ToyClasses(), tmp_path)


def test_a_borrowed_vocabulary_may_gain_the_words_of_the_prefix(lenders, tmp_path):
    flags = {"vocab_from": lenders / "text", "add_pieces": 1}
    datagen.generate(Pairs(), tmp_path, inputs_prefix="say ", **flags)
    assert stored(Pairs(), tmp_path) == [("say one two", "eins zwei")]


def test_a_vocabulary_of_words_has_those_of_the_prefix(tmp_path):
    datagen.generate(Pairs(), tmp_path, vocab_type="token", inputs_prefix="to German: ")
    assert stored(Pairs(), tmp_path) == [("to German: one two", "eins zwei")]
    with pytest.raises(UserError, match="End it in a space"):
        datagen.generate(Pairs(), tmp_path, vocab_type="token", inputs_prefix="German:")


@pytest.mark.parametrize("hook", ["generate_samples", "generate_encoded_samples"])
def test_a_synthetic_problem_follows_its_subclass_when_that_changes(hook, tmp_path):
    for symbol in (0, 1):
        side = str(symbol) if hook == "generate_samples" else [symbol + 2, 1]
        own = {hook: lambda *_, side=side: [{"inputs": side, "targets": side}]}
        problem = type("Mine", (AlgorithmicReverseBinary40Test,), own)()
        datagen.generate(problem, tmp_path)
        assert stored(problem, tmp_path) == [(str(symbol), str(symbol))]


def test_a_synthetic_problem_is_encoded_in_a_borrowed_vocabulary(lenders, tmp_path):
    problem = AlgorithmicReverseBinary40Test()
    datagen.generate(problem, tmp_path, vocab_from=lenders / "text", add_pieces=2)
    assert ("0 1", "1 0") in stored(problem, tmp_path)


def test_a_synthetic_problem_has_its_targets_prefix(tmp_path):
    class Marked(AlgorithmicReverseBinary40Test):
        train_size, targets_prefix = 20, "1 "

    datagen.generate(Marked(), tmp_path)
    assert all(targets == f"1 {inputs[::-1]}" for inputs, targets in stored(Marked(), tmp_path))


class Spans(corpus.Small, SpanCorruptionProblem):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        return [{"targets": "one two"}, {"targets": "one two " * 9}]


def mixture(*problems):
    return type("Mixed", (MixtureProblem,), {"tasks": list(map(Task, problems))})()


def test_a_mixtures_max_length_holds_for_span_corruption(tmp_path):
    found = datagen.generate(mixture(Pairs(), Spans()), tmp_path, vocab_type="token", max_length=9)
    assert found["train"] == {"read": 3, "kept": 2, "dropped": {"too_long": 1}}


def test_a_prefix_that_a_mixture_would_lose_is_refused(tmp_path):
    with pytest.raises(UserError, match="span corruption takes none"):
        datagen.generate(mixture(Pairs(), Spans()), tmp_path, inputs_prefix="say ")
    marked = type("Marked", (Pairs,), {"targets_prefix": "> "})()
    with pytest.raises(UserError, match="targets_prefix of its own"):
        datagen.generate(mixture(marked), tmp_path)


@pytest.mark.parametrize("label", [-1, 2, "with five"])
def test_a_mixture_checks_its_tasks_labels(label, tmp_path):
    class Wrong(corpus.ToyClasses):
        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            return [{"inputs": "one", "label": label}]

    with pytest.raises(UserError, match="an integer from 0 to 1"):
        datagen.generate(mixture(Wrong()), tmp_path)


def test_filters_leave_the_dev_set_alone_where_one_stream_fills_all_splits(tmp_path):
    pairs = [("a", "x"), ("a", "x"), ("b", "b"), ("c", "y y y y y y")]

    class OneStream(Pairs):
        is_generate_per_split, vocab_type = False, "token"
        dataset_splits = ({"split": "eval", "shards": 1}, {"split": "train", "shards": 2})

        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            return [{"inputs": x, "targets": y} for x, y in pairs for _ in range(3)]

    datagen.generate(
        OneStream(), tmp_path, drop_duplicates=True, drop_copies=True, max_length_ratio=3
    )
    assert stored(OneStream(), tmp_path, "eval") == pairs
    assert stored(OneStream(), tmp_path) == [("a", "x")]


@pytest.mark.parametrize("name", ["vocab_type", "inputs_prefix", "max_length", "vocab_from"])
def test_files_are_surveyed_once_in_each_run(name, lenders, tmp_path):
    flags = {"vocab_type": "token", "inputs_prefix": "one ", "max_length": 99}
    flags["vocab_from"] = lenders / "text"
    problem = corpus.TextFiles(corpus.TableFile(tmp_path / "t.tsv"))
    for count in (1, 2):
        corpus.write(tmp_path / "t.tsv", ["one\teins"] * count)
        with mock.patch.object(survey, "survey", wraps=survey.survey) as surveying:
            found = datagen.generate(problem, tmp_path / "data", **{name: flags[name]})
        assert (surveying.call_count, found["train"]["kept"]) == (1, count)


@pytest.mark.parametrize("flags", [{}, {"vocab_type": "token"}])
def test_feature_encoders_without_force_get_learn_nothing_early(flags, tmp_path):
    class FromTmpDir(corpus.Small, text_problems.Text2TextProblem):
        def generate_samples(self, data_dir, tmp_dir, dataset_split):
            return text_iterators.text2text_txt_tab_iterator(f"{tmp_dir}/pairs")

        def feature_encoders(self, data_dir):
            return dict.fromkeys(["inputs", "targets"], self.get_or_create_vocab(data_dir, None))

    corpus.write(tmp_path / "pairs", ["a\tx"])
    datagen.generate(FromTmpDir(), tmp_path / "data", tmp_dir=tmp_path, **flags)
    assert stored(FromTmpDir(), tmp_path / "data") == [("a", "x")]
    assert len(list(tmp_path.glob("data/vocab.*"))) == 1
