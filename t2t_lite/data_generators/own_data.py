"""What the problems made of a user's own data have in common."""

import dataclasses
import functools
import hashlib
import logging
import math
import random
from collections.abc import Iterator, Mapping
from typing import Any, Self

from t2t_lite.data_generators.encoders.array_encoder import located
from t2t_lite.data_generators.media_problems import MediaProblem, digest, modality_of
from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.data_generators.records.steps import ORIGIN, Sample
from t2t_lite.data_generators.sentencepiece_encoder import SAMPLED_CHARACTERS
from t2t_lite.data_generators.sources import survey, tables
from t2t_lite.data_generators.sources.drop_log import Dropped
from t2t_lite.data_generators.sources.pairs import Pair, PairSource, parts_of
from t2t_lite.data_generators.text_encoder import ClassLabelEncoder
from t2t_lite.data_generators.text_problems import VocabType
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []

_PAIRS_PER_SHARD = 100_000
_FILES_PER_SHARD = 2000
_TEXT_BYTES_PER_SHARD = 1 << 25
_MOST_HELD_OUT = 1000
_PAIRS_PER_HELD_OUT = 20

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the data. None leaves a choice to what it looks like.

    Attributes:
        inputs_type, targets_type: `text`, `label`, `number`, `image` or `audio`.
        image_size: The longer side that images are brought to, in pixels.
        sample_rate: What recordings are brought to, in hertz.
    """

    inputs_type: str | None = None
    targets_type: str | None = None
    image_size: int | None = None
    sample_rate: int | None = None

    def __post_init__(self) -> None:
        for name in (self.inputs_type, self.targets_type):
            if name is not None and name not in survey.TYPES:
                raise UnknownNameError("type of data", name, survey.TYPES)


class OwnData(MediaProblem):
    """A source of pairs for each split. Without `dev`, one in twenty is held out, up to 1,000."""

    vocab_type = VocabType.SENTENCEPIECE
    oov_token = "<UNK>"
    #: What a user must give t2t-datagen for this problem.
    _flags: str
    _overruling = " --{}_type changes that."
    #: Whether a dev set is taken from the training data when none is given.
    _holds_out = True
    _is_for_one_run = False

    def __init__(
        self,
        train: PairSource | None = None,
        dev: PairSource | None = None,
        test: PairSource | None = None,
        reading: Reading | None = None,
        **suffixes: bool,
    ) -> None:
        super().__init__(**suffixes)
        sources = {DatasetSplit.TRAIN: train, DatasetSplit.EVAL: dev, DatasetSplit.TEST: test}
        self._sources = {split: source for split, source in sources.items() if source}
        self._reading = reading or Reading()
        self._borrowed: Mapping[str, Any] = {}
        self.has_inputs = getattr(train, "has_inputs", True)
        if any(s.has_inputs != self.has_inputs for s in self._sources.values()):
            raise UserError("Some splits have inputs, and some have none. Give them to all.")

    @functools.cached_property
    def _surveys(self) -> dict[str, survey.Survey]:
        if DatasetSplit.TRAIN not in self._sources:
            raise UserError(f"{self.name} needs data. Give t2t-datagen {self._flags}.")
        found = {split: survey.survey(source) for split, source in self._sources.items()}
        tables.check_order(self._sources.values())
        return found

    @functools.cached_property
    def _held_out(self) -> set[int]:
        """The places, among the usable training pairs, of those that serve as the dev set."""
        pairs = self._surveys[DatasetSplit.TRAIN].pairs
        if DatasetSplit.EVAL in self._sources or not self._holds_out:
            return set()
        count = min(_MOST_HELD_OUT, pairs // _PAIRS_PER_HELD_OUT)
        if not count:
            _log.warning("%d pairs are too few to hold out a dev set. Give dev files.", pairs)
        return set(random.sample(range(pairs), count))

    # What kind of data it is.

    @functools.cached_property
    def _types(self) -> dict[str, str]:
        sides, source = self._surveys[DatasetSplit.TRAIN].sides, self._sources[DatasetSplit.TRAIN]
        given = {"inputs": self._reading.inputs_type, "targets": self._reading.targets_type}
        if not self.has_inputs:
            if given["inputs"] or given["targets"] not in (None, "text"):
                raise UserError("Targets alone are text for a language model. Drop the type.")
            return {"targets": "text"}
        types = {}
        for feature, side in sides.items():
            found, borrowed = source._type_of(feature, side), _type_of(self._borrowed.get(feature))
            if found in survey.FILE_TYPES and borrowed not in (None, found) and not given[feature]:
                raise UserError(
                    f"The {feature} are of the type {found}, and the model's are {borrowed}. Drop "
                    "--vocab_from."
                )
            types[feature] = given[feature] or borrowed or found
        for flag, name in {"image_size": "image", "sample_rate": "audio"}.items():
            if getattr(self._reading, flag) and (name not in types.values() or self._borrowed):
                cause = "with --vocab_from" if self._borrowed else f"for data without {name}"
                raise UserError(f"--{flag} has no meaning {cause}. Drop it.")
        return types

    @functools.cached_property
    def _fixed(self) -> dict[str, Any]:
        found, source = {}, self._sources.get(DatasetSplit.TRAIN)
        for feature, name in self._types.items():
            side = self._surveys[DatasetSplit.TRAIN].sides[feature]
            if name == "text":
                continue
            borrowed: Any = self._borrowed.get(feature)
            if _type_of(borrowed) == name and (name != "label" or side.has_only(borrowed)):
                found[feature] = borrowed
            elif name in survey.FILE_TYPES:
                lists = _lists(self._sources[DatasetSplit.TRAIN], feature)
                files = [located(x, *lists) if isinstance(x, str) else x for x in side.sample]
                found[feature] = (
                    side.images(files, self._reading.image_size)
                    if name == "image"
                    else side.recordings(files, self._reading.sample_rate)
                )
            elif name == "label" and (names := getattr(source, "labels", {}).get(feature)):
                found[feature] = ClassLabelEncoder(list(map(survey.label, names)))
            else:
                found[feature] = side.labels() if name == "label" else side.numbers()
        return found

    def fixed_encoders(self) -> dict[str, Any]:
        return self._fixed

    def _for_one_run(self) -> Self:
        fresh = super()._for_one_run()
        fresh._forget_files()
        fresh._is_for_one_run = True
        return fresh

    def _forget_files(self) -> None:
        for cached in ("_surveys", "_held_out", "_types", "_fixed"):
            vars(self).pop(cached, None)

    def _borrow(self, encoders: Mapping[str, Any]) -> None:
        self._borrowed = encoders

    def _announce(self) -> None:
        for feature, encoder in self._fixed.items():
            _log.info(
                "The %s are %s.%s", feature, _words(encoder), self._overruling.format(feature)
            )
        targets = self._surveys[DatasetSplit.TRAIN].sides["targets"]
        if (
            self.has_inputs
            and not self._reading.targets_type
            and "targets" not in self._fixed
            and targets.are_numbers()
        ):
            _log.info(
                "The targets are numbers, read as text. For regression, add --targets_type=number."
            )

    @property
    def approx_vocab_size(self) -> int:  # type: ignore[override]
        """Grows with the root of the corpus: about 4,000 pieces for 4 MB, and 32,768 at most.

        A model that writes no text pays nothing for more, and whole words serve it better.
        """
        size = pieces_for(self._text_bytes) * (1 if "targets" in self._text_features else 4)
        return 2**15 if self.vocab_type == VocabType.TOKEN else min(size, 2**15)

    @property
    def _text_bytes(self) -> int:
        sides = self._surveys[DatasetSplit.TRAIN].sides
        return sum(sides[feature].text_bytes for feature in self._text_features)

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        """Of a large corpus, a fair share of the pairs."""
        share, draw = SAMPLED_CHARACTERS / max(self._text_bytes, 1), random.Random(0).random
        pairs = (
            x for x in self._pairs(DatasetSplit.TRAIN) if draw() < share and isinstance(x, Pair)
        )
        features = self._text_features
        return (getattr(pair, feature) for pair in pairs for feature in features)

    # The samples.

    @property
    def dataset_splits(self) -> list[dict[str, Any]]:  # type: ignore[override]
        pairs = {split: found.pairs for split, found in self._surveys.items()}
        if self._held_out:
            pairs[DatasetSplit.EVAL] = len(self._held_out)
        size = _FILES_PER_SHARD if self._file_features else _PAIRS_PER_SHARD
        bytes_each = self._text_bytes / pairs[DatasetSplit.TRAIN]
        size = min(size, math.ceil(_TEXT_BYTES_PER_SHARD / max(bytes_each, 1)))
        return [{"split": split, "shards": math.ceil(n / size)} for split, n in pairs.items()]

    @property
    def _file_features(self) -> list[str]:
        return [feature for feature, name in self._types.items() if name in survey.FILE_TYPES]

    def fingerprint(self, data_dir: str, tmp_dir: str) -> str | None:
        if not self._is_for_one_run:  # The files may have changed.
            self._forget_files()
        vars(self).pop("_held_out", None)  # It is drawn now, from the generator as it was seeded.
        digests = [found.digest for found in self._surveys.values()]
        whole = hashlib.sha256(f"{digests} {self._held_out} {self._settings()}".encode())
        for feature in self._file_features:
            for split, source in self._sources.items():
                for pair in (item for item in source if isinstance(item, Pair)):
                    file = self._located(pair, feature, split)
                    whole.update(ascii(digest(file, self._fixed[feature])).encode())
        self._announce()
        return whole.hexdigest() if self._is_as_built_in else None

    def _pairs(self, split: str) -> Iterator[Pair | Dropped]:
        if not self._held_out or split == DatasetSplit.TEST:
            yield from self._sources[split]
            return
        place, held_out, wants_dev = -1, self._held_out, split == DatasetSplit.EVAL
        for item in self._sources[DatasetSplit.TRAIN]:
            place += (is_pair := isinstance(item, Pair))
            if (is_pair and place in held_out) == wants_dev:
                yield item

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[Sample | Dropped]:
        for item in self._pairs(dataset_split):
            if isinstance(item, Dropped):
                yield item
                continue
            sample: Sample = {ORIGIN: (item.line, item.file)}
            for feature, name in self._types.items():
                value = getattr(item, feature)
                if name in survey.FILE_TYPES:
                    value = self._located(item, feature, dataset_split)
                sample[feature] = survey.label(value) if name == "label" else value
            yield sample

    def _located(self, pair: Pair, feature: str, split: str) -> Any:
        source = self._sources.get(split) or self._sources[DatasetSplit.TRAIN]
        value, own = getattr(pair, feature), pair.file if feature == "inputs" else pair.targets_file
        lists = [own] if own else _lists(source, feature)
        return located(value, *lists) if isinstance(value, str) else value


def _lists(source: PairSource, feature: str) -> list[StrPath]:
    """The files that hold one side."""
    return [part.paths[0 if feature == "inputs" else -1] for part in parts_of(source)]


def pieces_for(text_bytes: int) -> int:
    return min(max(512, 512 * round(2 * math.sqrt(text_bytes) / 512)), 2**15)


def _type_of(encoder: Any) -> str | None:
    if encoder is None:
        return None
    kind = modality_of(encoder).partition(":")[0]
    return {"symbol": "text", "class_label": "label", "real": "number"}.get(kind, kind)


def _words(encoder: Any) -> str:
    match _type_of(encoder):
        case "image":
            colour = "grey" if encoder.channels == 1 else "colour"
            return f"{colour} images, brought to {encoder.width} by {encoder.height} pixels"
        case "audio":
            return f"recordings, brought to {encoder.sample_rate:,} Hz"
        case "label":
            return f"labels of {encoder.vocab_size:,} classes"
    return f"numbers, {encoder.size} to an example"
