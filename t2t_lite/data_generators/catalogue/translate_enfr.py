"""English to French, from the corpora of the WMT news task."""

from t2t_lite import registry
from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.data_generators.translate import Source, TranslateProblem

__all__ = [
    "TranslateEnfrWmt8k",
    "TranslateEnfrWmt32k",
    "TranslateEnfrWmtSmall8k",
    "TranslateEnfrWmtSmall32k",
]


def _corpus(url: str, stem: str, ending: str = "") -> Source:
    return [url, (f"{stem}.en{ending}", f"{stem}.fr{ending}")]


_WMT = "http://www.statmt.org/wmt"
_SMALL = "https://s3.amazonaws.com/opennmt-trainingdata/baseline-1M-enfr.tgz"

SMALL_TRAIN_SOURCES = [_corpus(_SMALL, "baseline-1M-enfr/baseline-1M_train")]
SMALL_DEV_SOURCES = [_corpus(_SMALL, "baseline-1M-enfr/baseline-1M_valid")]
TRAIN_SOURCES = [
    _corpus(f"{_WMT}13/training-parallel-commoncrawl.tgz", "commoncrawl.fr-en"),
    _corpus(f"{_WMT}13/training-parallel-europarl-v7.tgz", "training/europarl-v7.fr-en"),
    _corpus(f"{_WMT}14/training-parallel-nc-v9.tgz", "training/news-commentary-v9.fr-en"),
    _corpus(f"{_WMT}10/training-giga-fren.tar", "giga-fren.release2.fixed", ".gz"),
    _corpus(f"{_WMT}13/training-parallel-un.tgz", "un/undoc.2000.fr-en"),
]
DEV_SOURCES = [_corpus("http://data.statmt.org/wmt17/translation-task/dev.tgz", "dev/newstest2013")]


@registry.register_problem
class TranslateEnfrWmtSmall8k(TranslateProblem):
    """OpenNMT's `baseline-1M`, with its own dev set."""

    approx_vocab_size = 2**13
    use_small_dataset = True

    def source_data_files(self, dataset_split: str) -> list[Source]:
        if dataset_split == DatasetSplit.TRAIN:
            return list(SMALL_TRAIN_SOURCES if self.use_small_dataset else TRAIN_SOURCES)
        return list(SMALL_DEV_SOURCES if self.use_small_dataset else DEV_SOURCES)

    def vocab_data_files(self) -> list[Source]:
        # As in T2T, the corpora that a subclass chooses do not change the vocabulary.
        return TranslateEnfrWmtSmall8k.source_data_files(self, DatasetSplit.TRAIN)


@registry.register_problem
class TranslateEnfrWmtSmall32k(TranslateEnfrWmtSmall8k):
    approx_vocab_size = 2**15


@registry.register_problem
class TranslateEnfrWmt8k(TranslateEnfrWmtSmall8k):
    use_small_dataset = False


@registry.register_problem
class TranslateEnfrWmt32k(TranslateEnfrWmtSmall32k):
    """Common Crawl, Europarl 7, News Commentary 9, Giga and UN, with newstest2013 for dev."""

    use_small_dataset = False
