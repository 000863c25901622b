"""The `corpora` problem: a mixture of several corpora."""

from t2t_lite.data_generators.user_data.corpora import Corpora, Corpus

__all__ = ["Corpora", "Corpus"]
