"""Exports a data directory as a data set of `tensorflow-datasets`."""

import contextlib
import io
import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.data_generators.problem_hparams import Feature, ProblemHParams
from t2t_lite.data_generators.records import reading, tfrecord
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.hparams import HParams
from t2t_lite.special_tokens import EOS_ID
from t2t_lite.store.atomic import StrPath

__all__ = ["export"]

_SPLITS = {DatasetSplit.TRAIN: "train", DatasetSplit.EVAL: "validation", DatasetSplit.TEST: "test"}
_RECORD = "t2t_lite.fingerprint"

_log = logging.getLogger(__name__)


def export(data_dir: StrPath, tfds_dir: StrPath, problem: str | None = None) -> Path:
    """After this, `tfds.load(PROBLEM, data_dir=tfds_dir)` gives `inputs` and `targets`.

    Ids are decoded to text, and classes have their names. Changed data becomes a new version.

    Returns:
        The folder of that version.
    """
    import tensorflow_datasets as tfds

    data = StoredData(data_dir, problem)
    found, name = data.problem_hparams(), re.sub(r"\W", "_", data.problem_name)
    root = Path(tfds_dir).expanduser()
    versions = {int(p.name.partition(".")[0]): p for p in (root / name).glob("[0-9]*.0.0")}
    latest = versions.get(max(versions, default=0))
    if latest and any(file.read_text() == data.fingerprint for file in latest.glob(_RECORD)):
        _log.info("%s is up to date.", latest)
        return latest
    connectors = {side: _connector(found.feature(side), tfds.features) for side in found.modality}
    features = {side: connector for side, (connector, _) in connectors.items()}
    if found.tasks:
        features["task"] = tfds.features.ClassLabel(names=list(found.tasks))
    filled = [split for split in _SPLITS if any(x.stat().st_size for x in data.shards(split))]
    splits = {_SPLITS[split]: _examples(data, split, found, connectors) for split in filled}
    final = root / name / f"{max(versions, default=0) + 1}.0.0"
    final.parent.mkdir(parents=True, exist_ok=True)

    class Builder(tfds.dataset_builders.AdhocBuilder, skip_registration=True):  # type: ignore[call-arg]
        def _info(self) -> Any:
            keys = ("inputs", "targets") if found.has_inputs else None
            described = tfds.features.FeaturesDict(features)
            return tfds.core.DatasetInfo(builder=self, features=described, supervised_keys=keys)

    with (
        tempfile.TemporaryDirectory(prefix=".incomplete", dir=root) as temporary,
        contextlib.redirect_stdout(io.StringIO()),  # Its messages and bars would name that folder.
        contextlib.redirect_stderr(io.StringIO()),
    ):
        builder = Builder(
            name=name, version=final.name, features=None, split_datasets=splits, data_dir=temporary
        )
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
        Path(builder.data_dir, _RECORD).write_text(data.fingerprint)
        Path(builder.data_dir).replace(final)
    _log.info("Wrote %s", final)
    return final


def _examples(
    data: StoredData, split: str, problem: ProblemHParams, connectors: dict
) -> Iterator[tuple]:
    read = reading.example_reader(data.problem, split, HParams(), problem.vocabulary)
    codecs = reading.array_codecs(problem.vocabulary)
    contents = (content for shard in data.shards(split) for _, content in tfrecord.scan(shard))
    for number, content in enumerate(contents):
        example = reading.resize(read(content), codecs)
        values = {side: convert(example[side]) for side, (_, convert) in connectors.items()}
        yield number, values | ({"task": int(example[tfrecord.TASK][0])} if problem.tasks else {})


def _connector(feature: Feature, kinds: Any) -> tuple[Any, Callable[[np.ndarray], Any]]:
    """The TFDS `FeatureConnector` of a feature, and a function from our array to its value."""
    encoder = feature.encoder
    if feature.kind == "class_label":
        names = list(map(str, encoder.decode_list(range(feature.vocab_size))))
        return kinds.ClassLabel(names=names), lambda ids: int(ids[0])
    if feature.kind == "audio":
        connector = kinds.Audio(sample_rate=encoder.sample_rate)
        return connector, lambda steps: np.rint(steps.ravel() * 32768).astype(np.int64)
    if feature.kind == "real":
        shape: tuple = (None, encoder.size) if feature.length is None else (encoder.size,)
        connector = kinds.Tensor(shape=shape, dtype=np.float32)
        return connector, lambda x: encoder.values(x).astype(np.float32).reshape(-1, *shape[1:])
    if feature.kind == "image":
        shape = encoder.height, encoder.width, encoder.channels
        if feature.is_target:
            return kinds.Image(shape=shape), encoder.pixels
        if feature.length is None:
            return kinds.Sequence(kinds.Image(shape=shape)), list
        return kinds.Image(shape=shape), lambda frames: frames[0]
    return kinds.Text(), lambda ids: encoder.decode(ids[ids != EOS_ID].tolist())
