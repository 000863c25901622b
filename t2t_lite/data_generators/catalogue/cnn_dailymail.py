"""Summarisation of news articles into their highlights, in the splits of See et al. (2017)."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from t2t_lite import registry
from t2t_lite.data_generators.problem import DatasetSplit, built_in
from t2t_lite.data_generators.sources import archives
from t2t_lite.data_generators.sources.downloads import maybe_download, maybe_download_from_drive
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.data_generators.text_iterators import txt_line_iterator
from t2t_lite.data_generators.text_problems import Sample, Text2TextProblem

__all__ = ["SummarizeCnnDailymail32k"]

_DRIVE = "https://drive.google.com/uc?export=download&id="
_PUBLISHERS = {"cnn": "0BwmD_VLjROrfTHk4NFg2SndKcjQ", "dailymail": "0BwmD_VLjROrfM1BxdkxVaTY2bWs"}
_LISTS = "https://raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists/"
_LIST_NAMES = {
    DatasetSplit.TRAIN: "all_train.txt",
    DatasetSplit.EVAL: "all_val.txt",
    DatasetSplit.TEST: "all_test.txt",
}
_HIGHLIGHT = "@highlight"
_SENTENCE_ENDS = tuple(".!?'`\"’”)")
_ASCII_SPACE = " \t\n\r\v\f"  # T2T strips bytes, and so keeps a no-break space.


@registry.register_problem
class SummarizeCnnDailymail32k(Text2TextProblem):
    """CNN and Daily Mail stories. Train it with `transformer_prepend`, as T2T does."""

    is_generate_per_split = True
    dataset_splits = (
        {"split": DatasetSplit.TRAIN, "shards": 100},
        {"split": DatasetSplit.EVAL, "shards": 10},
        {"split": DatasetSplit.TEST, "shards": 10},
    )

    @built_in
    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterable[Sample | Dropped]:
        return self._for_subclass(_stories(tmp_dir, dataset_split), dataset_split)

    @built_in
    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        for story in _stories(tmp_dir, DatasetSplit.TRAIN):
            if not isinstance(story, Dropped):
                yield f"{story['inputs']} {story['targets']}"


def _stories(tmp_dir: str, dataset_split: str) -> Iterator[Sample | Dropped]:
    """One item for each line of the split's list. A story's file is named by its address."""
    folders = [_stories_folder(tmp_dir, publisher) for publisher in _PUBLISHERS]
    name = _LIST_NAMES[dataset_split]
    for address in txt_line_iterator(maybe_download(tmp_dir, name, _LISTS + name)):
        digest = hashlib.sha1(address.encode(), usedforsecurity=False).hexdigest()
        paths = (folder / f"{digest}.story" for folder in folders)
        path = next(filter(Path.is_file, paths), None)
        yield _story(path) if path else Dropped("missing_story")


def _stories_folder(tmp_dir: str, publisher: str) -> Path:
    folder = f"{publisher}/stories"
    if not Path(tmp_dir, folder).is_dir():
        url = _DRIVE + _PUBLISHERS[publisher]
        archive = maybe_download_from_drive(tmp_dir, f"{publisher}_stories.tgz", url)
        archives.unpack(archive, tmp_dir, [folder])
    return Path(tmp_dir, folder)


def _story(path: Path) -> Sample | Dropped:
    """The text before the first `@highlight` line, and the text after it."""
    article: list[str] = []
    highlights: list[str] = []
    part = article
    for line in (line.strip(_ASCII_SPACE) for line in read_lines(path)):
        if line.startswith(_HIGHLIGHT):
            part = highlights
        elif line:  # Captions and highlights lack a full stop, and would run into the next line.
            part.append(line if line.endswith(_SENTENCE_ENDS) or _HIGHLIGHT in line else f"{line}.")
    if not article or not highlights:
        return Dropped("no_highlights" if article else "no_article")
    return {"inputs": " ".join(article), "targets": " ".join(highlights)}
