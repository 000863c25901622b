"""Small archives, laid out like those that the built-in problems download."""

import gzip
import hashlib
import io
import tarfile
from unittest import mock

# The members that Tensor2Tensor 1.15.7 reads from each archive; {} is the language.
ARCHIVES = {
    "training-parallel-nc-v13.tgz": {
        "de": ["training-parallel-nc-v13/news-commentary-v13.de-en.{}"]
    },
    "training-parallel-commoncrawl.tgz": {
        "de": ["commoncrawl.de-en.{}"],
        "fr": ["commoncrawl.fr-en.{}"],
    },
    "training-parallel-europarl-v7.tgz": {
        "de": ["training/europarl-v7.de-en.{}"],
        "fr": ["training/europarl-v7.fr-en.{}"],
    },
    "training-parallel-nc-v9.tgz": {"fr": ["training/news-commentary-v9.fr-en.{}"]},
    "training-giga-fren.tar": {"fr": ["giga-fren.release2.fixed.{}.gz"]},
    "training-parallel-un.tgz": {"fr": ["un/undoc.2000.fr-en.{}"]},
    "dev.tgz": {"de": ["dev/newstest2013.{}"], "fr": ["dev/newstest2013.{}"]},
    "baseline-1M-enfr.tgz": {
        "fr": ["baseline-1M-enfr/baseline-1M_train.{}", "baseline-1M-enfr/baseline-1M_valid.{}"]
    },
}
STORY_LISTS = {
    "all_train.txt": ["http://cnn/1", "http://dailymail/2", "http://cnn/3"],
    "all_val.txt": ["http://dailymail/4"],
    "all_test.txt": ["http://cnn/5"],
}


def offline():
    """Fails the test at any attempt to download."""
    return mock.patch("urllib.request.urlopen", side_effect=AssertionError("tried to download"))


def write_tar(path, members):
    with tarfile.open(path, "w" if path.suffix == ".tar" else "w:gz") as tar:
        for name, text in members.items():
            content = gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def corpus_text(name):
    """Three lines that tell where they came from. In English the second is blank."""
    return f"{name} one\n{'' if '.en' in name else 'two'}\n{name} three\n"


def story_name(address):
    publisher = address.split("/")[2]
    return f"./{publisher}/stories/{hashlib.sha1(address.encode()).hexdigest()}.story"


def write_stories(folder, stories, lists):
    for publisher in ("cnn", "dailymail"):
        own = {story_name(a): text for a, text in stories.items() if f"/{publisher}/" in a}
        write_tar(folder / f"{publisher}_stories.tgz", own)
    for name, addresses in lists.items():
        (folder / name).write_text("".join(f"{address}\n" for address in addresses))


def write_all(folder):
    """Fills a `--tmp_dir` for every built-in problem."""
    folder.mkdir()
    for archive, by_language in ARCHIVES.items():
        names = [
            member.format(side)
            for language, members in by_language.items()
            for member in members
            for side in ("en", language)
        ]
        write_tar(folder / archive, {name: corpus_text(name) for name in [*names, "README"]})
    addresses = [address for listed in STORY_LISTS.values() for address in listed]
    write_stories(folder, {a: f"From {a}\n\n@highlight\n\nNews" for a in addresses}, STORY_LISTS)
    return folder
