"""The `text_files` problem, and the kinds of file that it reads."""

from t2t_lite.data_generators.sources.pairs import Joined, ParallelFiles, TargetsFile, matching
from t2t_lite.data_generators.sources.tables import TableFile
from t2t_lite.data_generators.user_data.base import Reading
from t2t_lite.data_generators.user_data.text_files import TextFiles

__all__ = [
    "Joined",
    "ParallelFiles",
    "Reading",
    "TableFile",
    "TargetsFile",
    "TextFiles",
    "matching",
]
