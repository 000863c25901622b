"""The Stanford Sentiment Treebank (Socher et al., 2013), as GLUE has it."""

from collections.abc import Iterator, Sequence

from t2t_lite import registry
from t2t_lite.data_generators.problem import split_name
from t2t_lite.data_generators.sources import archives
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.tables import TableFile
from t2t_lite.data_generators.text_problems import Sample, Text2ClassProblem

_URL = "https://dl.fbaipublicfiles.com/glue/data/SST-2.zip"
_SHA256 = "d67e16fb55739c1b32cdce9877596db1c127dc322d93c082281f64057c16deaa"


@registry.register_problem("sentiment_sst_binary")
class SentimentSstBinary(Text2ClassProblem):
    """SST-2: 67,349 phrases from reviews of films, and 872 sentences for dev."""

    is_generate_per_split = True
    dataset_splits = ({"split": "train", "shards": 10}, {"split": "eval", "shards": 1})
    approx_vocab_size = 2**14
    num_classes = 2

    def class_labels(self, data_dir: str) -> Sequence[str]:
        return ["neg", "pos"]

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[Sample | Dropped]:
        (path,) = archives.fetch(tmp_dir, _URL, [f"SST-2/{split_name(dataset_split)}.tsv"], _SHA256)
        for row in TableFile(path, "sentence", "label"):
            if isinstance(row, Dropped):
                yield row
            else:
                yield {"inputs": row.inputs, "label": int(row.targets)}
