"""Problems of a user's own, with their hooks and datagen's flags."""

import pytest

from t2t_lite.data_generators import datagen, generator_utils, text_problems
from t2t_lite.data_generators.problem import Problem
from t2t_lite.data_generators.text_encoder import ByteTextEncoder
from t2t_lite.errors import UserError
from tests import corpus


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
