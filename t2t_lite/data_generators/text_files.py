"""The problem behind a user's own files."""

from t2t_lite import registry
from t2t_lite.data_generators.own_data import OwnData, Reading
from t2t_lite.data_generators.sources.pairs import Joined, ParallelFiles, TargetsFile, matching
from t2t_lite.data_generators.sources.tables import TableFile

__all__ = [
    "Joined",
    "ParallelFiles",
    "Reading",
    "TableFile",
    "TargetsFile",
    "TextFiles",
    "matching",
]


@registry.register_problem
class TextFiles(OwnData):
    """Pairs from files, each split a `ParallelFiles`, a `TableFile`, a `TargetsFile` or `Joined`.

    Either side is text, labels, numbers, or the names of images or recordings.
    """

    _flags = "--train_inputs and --train_targets, or --train_file"
