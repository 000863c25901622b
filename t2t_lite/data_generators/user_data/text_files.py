"""The problem behind `--train_inputs`, `--train_targets` and `--train_file`."""

from t2t_lite import registry
from t2t_lite.data_generators.user_data.base import UserDataProblem


@registry.register_problem
class TextFiles(UserDataProblem):
    """Pairs from files. Each split is a `ParallelFiles`, `TableFile`, `TargetsFile` or `Joined`.

    Either side may be text, labels, numbers, or the paths of images or recordings.
    """

    _data_flags = "--train_inputs and --train_targets, or --train_file"
