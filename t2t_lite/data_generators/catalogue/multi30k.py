"""Multi30k: 29,000 captions of pictures, translated (Elliott et al., 2016 and 2017).

It is research data without an open licence. The test set is that of 2016.
"""

from collections.abc import Iterator
from pathlib import Path

from t2t_lite import registry
from t2t_lite.data_generators.sources import archives
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import ParallelFiles
from t2t_lite.data_generators.text_problems import Sample, Text2TextProblem, VocabType

_URL = "https://raw.githubusercontent.com/multi30k/dataset/master/data/task1"
_STEMS = {"train": "train", "eval": "val", "test": "test_2016_flickr"}
_SHA256 = {  # Of the plain text.
    "test_2016_flickr.de": "4be6b5b3236b79c25475c6bb829800a7ce559e9ba7a1f6c2394fe4d40be46d16",
    "test_2016_flickr.en": "399a4382932c1aadd3ceb9bef1008d388a64c76d4ae4e9d4728c6f4301cac182",
    "test_2016_flickr.fr": "cb3160d69b002bb638e66cc7612fcd56cb0af82eadc9c142dedc438afb885ef6",
    "train.de": "2c2b73fd2b548fbcde3a875e0a78d6ee94d498bfdee6bd3eae3945779e9ddf72",
    "train.en": "460a15fbd157e34a7a9957ee388c1ca247fe47af3ef25fb50442af6c274e0fc6",
    "train.fr": "5925a3c18f1587b6b54b87743106e6e8ab93618edb6f65d19eac0621f853a10d",
    "val.de": "660e09eb7e1da2f856ea13ee5ad3cf6d36b3d5b0b733c857e94c5747a3dfc660",
    "val.en": "1f2a23d992769b5b3d209b0a10dd0b77c08cceb1f20dfb97ed0aafa49d107227",
    "val.fr": "5304e444d842e962b2dda4d816b70b22a1765b15401642b7ca37a67477e708dc",
    "test_2016_flickr.lc.norm.tok.de": (
        "c6a33d39d48f9f510de147651316cd9d918e09ad0219df734a2f16b6baccacc4"
    ),
    "test_2016_flickr.lc.norm.tok.en": (
        "5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2"
    ),
    "train.lc.norm.tok.de": "cb5a23529b65ec2061f1dc446192a9c37382b63cc75f81a0be59d34894b3a505",
    "train.lc.norm.tok.en": "08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119",
    "val.lc.norm.tok.de": "97232bd273eceb7207f689527386a97e4be2616b18ada47576bdaf96c8ae1f00",
    "val.lc.norm.tok.en": "46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec",
}


@registry.register_problem
class Multi30kEnde(Text2TextProblem):
    """English to German, untokenized."""

    is_generate_per_split = True
    dataset_splits = tuple({"split": split, "shards": 1} for split in _STEMS)
    vocab_type, approx_vocab_size = VocabType.SENTENCEPIECE, 4096
    _target_language, _pattern = "de", "raw/{}.{}.gz"

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[Sample | Dropped]:
        paths = []
        for language in ("en", self._target_language):
            url = f"{_URL}/{self._pattern.format(_STEMS[dataset_split], language)}"
            sha256 = _SHA256[archives.archive_name(url).removesuffix(".gz")]
            paths.append(archives.fetch_file(Path(tmp_dir, "multi30k"), url, sha256))
        for pair in ParallelFiles(paths[0], paths[1]):
            if isinstance(pair, Dropped):
                yield pair
            else:
                yield {"inputs": pair.inputs, "targets": pair.targets}


@registry.register_problem
class Multi30kEnfr(Multi30kEnde):
    _target_language = "fr"


@registry.register_problem
class Multi30kEndeTok(Multi30kEnde):
    """Lower-cased and tokenized, as papers score it."""

    _pattern = "tok/{}.lc.norm.tok.{}"
