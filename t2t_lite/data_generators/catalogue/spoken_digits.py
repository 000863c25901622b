"""The Free Spoken Digit Dataset, by Zohar Jackson and its contributors (CC BY-SA 4.0)."""

from collections.abc import Iterator
from typing import Any

from t2t_lite import registry
from t2t_lite.data_generators.encoders.audio_encoder import AudioEncoder
from t2t_lite.data_generators.media_problems import MediaProblem
from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.data_generators.sources import archives
from t2t_lite.data_generators.text_encoder import ClassLabelEncoder
from t2t_lite.data_generators.text_problems import Sample

_COMMIT = "26eb9aaf76e81b692f806f9140c2d2777410d7a1"
_URL = f"https://github.com/Jakobovski/free-spoken-digit-dataset/archive/{_COMMIT}.tar.gz"


@registry.register_problem
class AudioSpokenDigits(MediaProblem):
    """Six speakers. Takes 0 to 4 of each digit are the official test set; 5 and 6 are dev."""

    dataset_splits = tuple({"split": split, "shards": 1} for split in ("train", "eval", "test"))

    def fixed_encoders(self) -> dict[str, Any]:
        return {"inputs": AudioEncoder(8000), "targets": ClassLabelEncoder("0123456789")}

    def generate_samples(self, data_dir: str, tmp_dir: str, dataset_split: str) -> Iterator[Sample]:
        for path in archives.fetch(tmp_dir, _URL, ["free-spoken-digit-dataset*/recordings/*.wav"]):
            digit, _, take = path.stem.split("_")
            held_out = DatasetSplit.TEST if int(take) < 5 else DatasetSplit.EVAL
            if dataset_split == (held_out if int(take) < 7 else DatasetSplit.TRAIN):
                yield {"inputs": path, "targets": digit}
