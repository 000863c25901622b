"""The `tfds` problem: any supervised data set of `tensorflow-datasets`."""

from t2t_lite.data_generators.user_data.tfds import Tfds

__all__ = ["Tfds"]
