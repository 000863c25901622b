"""Problems made of text: to text, to a class, or by itself."""

import collections
import copy
import functools
import hashlib
import itertools
import logging
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self, TypeVar

from t2t_lite.data_generators.encoders import vocabularies
from t2t_lite.data_generators.encoders.array_encoder import ArrayEncoder
from t2t_lite.data_generators.problem import DatasetSplit, Problem, split_name
from t2t_lite.data_generators.problem_hparams import ModalityType, ProblemHParams
from t2t_lite.data_generators.records import steps
from t2t_lite.data_generators.records.sharding import Job
from t2t_lite.data_generators.records.split_writer import SplitWriter
from t2t_lite.data_generators.records.steps import Sample, Step
from t2t_lite.data_generators.sentencepiece_encoder import SentencePieceEncoder
from t2t_lite.data_generators.sources.drop_log import DropLog, Dropped, summary
from t2t_lite.data_generators.text_encoder import (
    RESERVED_TOKENS,
    ByteTextEncoder,
    ClassLabelEncoder,
    SubwordTextEncoder,
    TokenTextEncoder,
    fits_a_line,
)
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.hparams import HParams
from t2t_lite.store.data_dir import DataDir

__all__ = ["Dropped", "Text2ClassProblem", "Text2SelfProblem", "Text2TextProblem", "VocabType"]

_Kept = TypeVar("_Kept")

_AFTER_THE_SAMPLES = ("generate_data", "generate_encoded_samples", "generate_text_for_vocab")

_log = logging.getLogger(__name__)


class VocabType:
    """How text becomes ids."""

    SENTENCEPIECE = "sentencepiece"
    SUBWORD = "subword"  # T2T's own.
    CHARACTER = "character"  # Bytes of UTF-8.
    TOKEN = "token"  # Words between white space.


VOCAB_TYPES = (VocabType.SENTENCEPIECE, VocabType.SUBWORD, VocabType.CHARACTER, VocabType.TOKEN)


def without_dropped(items: Iterable[_Kept | Dropped], source: str) -> Iterator[_Kept]:
    """For code written for T2T, which knows no `Dropped`: a warning counts them instead."""
    account = DropLog()
    try:
        yield from account.keep(items)
    finally:  # The caller may stop early.
        if account.dropped:
            _log.warning("%s: %s", source, summary(account.to_json()))


class _CalledError(Exception):
    """Ends a trial run of `feature_encoders`."""


def _tell_of_call(*arguments: Any, **keywords: Any) -> NoReturn:
    raise _CalledError


class Text2TextProblem(Problem):
    """Text in, text out. A subclass writes `generate_samples` and sets `is_generate_per_split`.

    Every setting below may be replaced by a class attribute or, as in T2T, by a property.
    """

    #: Whether `generate_samples` is called for each split. If not, the training samples are dealt
    #: over the shards of all splits.
    is_generate_per_split: bool
    dataset_splits: Sequence[Mapping[str, Any]] = (
        {"split": DatasetSplit.TRAIN, "shards": 100},
        {"split": DatasetSplit.EVAL, "shards": 1},
    )
    has_inputs = True
    vocab_type = VocabType.SUBWORD
    approx_vocab_size = 2**15
    max_subtoken_length: int | None = 200
    max_samples_for_vocab: int | None = None
    additional_reserved_tokens: Sequence[str] = ()
    #: What unknown words become under `VocabType.TOKEN`. Without it their samples are dropped.
    oov_token: str | None = None
    use_vocab_from_other_problem: "Text2TextProblem | None" = None
    inputs_prefix = ""
    targets_prefix = ""
    #: Samples with more ids than this on either side are dropped. 0 keeps all.
    _max_sample_length = 0
    #: Training samples are dropped if one side has over so many times the other's ids. 0 keeps all.
    max_length_ratio = 0.0
    #: Whether to drop training samples that repeat an earlier one, or whose target is their input.
    drop_duplicates = drop_copies = False
    _beam_options = ""

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterable[Sample | Dropped]:
        """Yields `{"inputs": text, "targets": text}`, or `Dropped(reason)` for a bad sample."""
        raise UserError(f"{type(self).__name__} must define generate_samples.")

    def _for_subclass(
        self, samples: Iterable[Sample | Dropped], dataset_split: str
    ) -> Iterable[Sample | Dropped]:
        """A built-in problem's samples, less the `Dropped` if a user's code will look at them."""
        if self._has_users("generate_samples", "generate_encoded_samples", "generate_data"):
            return without_dropped(samples, f"{self.name}, {split_name(dataset_split)}")
        return samples

    def _has_users(self, *hooks: str) -> bool:
        """Whether any of these methods comes from outside t2t-lite."""
        modules = (getattr(type(self), hook).__module__ for hook in hooks)
        return not all(module.startswith("t2t_lite.") for module in modules)

    @property
    def _is_as_built_in(self) -> bool:
        """Whether a fingerprint of sources and settings alone tells what datagen will write."""
        return not self._has_users("generate_samples", *_AFTER_THE_SAMPLES)

    # The vocabulary.

    @property
    def vocab_filename(self) -> str:
        if self.use_vocab_from_other_problem:
            return self.use_vocab_from_other_problem.vocab_filename
        if self.vocab_type == VocabType.TOKEN:
            return f"vocab.{self.dataset_filename()}.tokens"
        ending = "subwords" if self.vocab_type == VocabType.SUBWORD else self.vocab_type
        return f"vocab.{self.dataset_filename()}.{self.approx_vocab_size}.{ending}"

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        """The text to learn the vocabulary from: both sides of the training samples."""
        samples = self.generate_samples(data_dir, tmp_dir, DatasetSplit.TRAIN)
        usable = (sample for sample in samples if not isinstance(sample, Dropped))
        for sample in itertools.islice(usable, self.max_samples_for_vocab):
            yield from (self._text(sample, feature) for feature in self._text_features)

    def get_or_create_vocab(
        self, data_dir: str, tmp_dir: str | None, force_get: bool = False
    ) -> Any:
        """The encoder. Its vocabulary is learnt unless the file exists or `force_get` is set."""
        if self.use_vocab_from_other_problem:
            other = self.use_vocab_from_other_problem
            return other.get_or_create_vocab(data_dir, tmp_dir, force_get)
        if self.vocab_type not in VOCAB_TYPES:
            raise UnknownNameError("vocab_type", self.vocab_type, VOCAB_TYPES)
        if self.vocab_type == VocabType.CHARACTER:
            return ByteTextEncoder()
        path = Path(data_dir, self.vocab_filename)
        if not path.exists():
            if force_get:
                raise UserError(f"The vocabulary {path} is missing. Run t2t-datagen first.")
            _log.info("Learning the vocabulary %s", path.name)
            text = self.generate_text_for_vocab(data_dir, tmp_dir or "")
            learnt = self._learn_vocab(text)
            if not path.exists():  # Some problems put their own there as they yield samples.
                learnt.store_to_file(path)
        if self.vocab_type == VocabType.TOKEN:
            return TokenTextEncoder(path, replace_oov=self.oov_token)
        if self.vocab_type == VocabType.SUBWORD:
            return SubwordTextEncoder(path)
        return SentencePieceEncoder(path)

    def _learn_vocab(self, text: Iterator[str]) -> Any:
        size, reserved = self.approx_vocab_size, list(self.additional_reserved_tokens)
        if self.vocab_type == VocabType.SENTENCEPIECE:
            return SentencePieceEncoder.build_from_generator(text, size, reserved)
        if self.vocab_type == VocabType.SUBWORD:
            return SubwordTextEncoder.build_from_generator(
                text, size, self.max_subtoken_length, RESERVED_TOKENS + reserved
            )
        for prefix in filter(None, self._prefixes.values()):
            if not prefix[-1].isspace():
                raise UserError(
                    f"The prefix {prefix!r} would join the next word. End it in a space."
                )
        counts = collections.Counter(word for line in text for word in line.split())
        fixed = RESERVED_TOKENS + reserved + ([self.oov_token] if self.oov_token else [])
        fixed = list(dict.fromkeys(fixed + " ".join(self._prefixes.values()).split()))
        words = list(
            dict.fromkeys(fixed + [word for word, _ in counts.most_common() if fits_a_line(word)])
        )
        return TokenTextEncoder(None, vocab_list=words[: max(size, len(fixed))])

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        encoder = self.get_or_create_vocab(data_dir, None, force_get=True)
        return dict.fromkeys(self._text_features, encoder)

    def _other_encoders(self, data_dir: str) -> dict[str, Any]:
        """Those of the features that are not text."""
        return {}

    # The records.

    def generate_encoded_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[Sample | Dropped]:
        """The samples of a split as lists of ids that end in EOS."""
        own = self._steps(self._made_encoders(data_dir, tmp_dir))
        for sample in self.generate_samples(data_dir, tmp_dir, dataset_split):
            example = sample if isinstance(sample, Dropped) else steps.applied(own, sample)
            if not isinstance(example, Dropped):
                example.pop(steps.ORIGIN, None)
            yield example

    def _made_encoders(self, data_dir: str, tmp_dir: str) -> dict[str, Any]:
        if self._learns_vocab(data_dir):
            self.get_or_create_vocab(data_dir, tmp_dir)
        return self.feature_encoders(data_dir)

    def _learns_vocab(self, data_dir: str) -> bool:
        """Whether `feature_encoders` calls `get_or_create_vocab`, and so obeys the settings."""
        vars(self)["get_or_create_vocab"] = _tell_of_call
        try:
            self.feature_encoders(data_dir)
        except _CalledError:
            return True
        except (UserError, OSError):
            if not self._has_users("feature_encoders"):  # A user's files may not be there yet.
                raise
        finally:
            del vars(self)["get_or_create_vocab"]
        return False

    @property
    def _text_features(self) -> list[str]:
        return ["inputs", "targets"] if self.has_inputs else ["targets"]

    @property
    def _prefixes(self) -> dict[str, str]:
        prefixes = {"inputs": self.inputs_prefix, "targets": self.targets_prefix}
        return {feature: prefixes[feature] for feature in self._text_features}

    def _text(self, sample: Sample, feature: str) -> str:
        return steps.text_of(self.name, sample, feature)

    def _steps(self, encoders: Mapping[str, Any]) -> list[Step]:
        """From a sample to an example."""
        sides = {feature: (encoders[feature], text) for feature, text in self._prefixes.items()}
        return [functools.partial(steps.as_ids, self.name, sides, self._max_sample_length)]

    def _filtered(self, own: list[Step]) -> list[Step]:
        if (self.drop_copies or self.max_length_ratio) and len(self._text_features) < 2:
            raise UserError(f"{self.name} is not from text to text. Drop the filter on its pairs.")
        if self.drop_copies and not own:
            raise UserError(f"{self.name} encodes its samples by itself. Drop --drop_copies.")
        prefixes = [task.prefix for task in getattr(self, "_tasks", ())] or [""]
        before = [functools.partial(steps.unless_copied, self.name, prefixes)] * self.drop_copies
        ratio = self.max_length_ratio
        return [*before, *own, *[functools.partial(steps.unless_uneven, ratio)] * bool(ratio)]

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int = -1) -> dict[str, DropLog]:
        Path(data_dir).mkdir(parents=True, exist_ok=True)
        counts = {split["split"]: split["shards"] for split in self.dataset_splits}
        paths = {
            split_name(split): list(map(Path, self.data_filepaths(split, data_dir, count, True)))
            for split, count in counts.items()
        }
        is_plain = type(self).generate_encoded_samples is Text2TextProblem.generate_encoded_samples
        encoders = self._made_encoders(data_dir, tmp_dir) if is_plain else {}
        own = self._steps(encoders) if is_plain else []
        generate = self.generate_samples if is_plain else self.generate_encoded_samples
        ours = {f: e for f, e in encoders.items() if vocabularies.is_ours(e)}
        if self._beam_options and ours != encoders:
            raise UserError(f"{self.name} has an encoder class of its own. Do without Beam.")
        writer = SplitWriter(
            DataDir(data_dir),
            self.dataset_filename(),
            paths,
            text_encoders={f: ours[f] for f in self._text_features if f in ours},
            has_arrays=any(isinstance(encoder, ArrayEncoder) for encoder in encoders.values()),
            is_portable=is_plain and ours == encoders,
        )
        seed = random.Random(str(random.getstate())).getrandbits(64)  # The problem's draws stay.
        for split in counts if self.is_generate_per_split else [DatasetSplit.TRAIN]:
            name, samples = split_name(split), generate(data_dir, tmp_dir, split)
            files = paths[name] if self.is_generate_per_split else sum(paths.values(), [])  # noqa: RUF017
            if split == DatasetSplit.TRAIN:
                first = files.index(paths[name][0]) if paths.get(name) else 0
                training = range(first, first + len(paths.get(name, ())))
                job = Job(
                    own, len(files), seed, training, self._filtered(own), self.drop_duplicates
                )
                writer.write(name, samples, job, files, self._beam_options)
            else:
                writer.write(name, samples, Job(own, len(files), seed), files, beam_options="")
        return writer.finish()

    def fingerprint(self, data_dir: str, tmp_dir: str) -> str | None:
        """A hash of the settings and of every sample."""
        if not isinstance(getattr(self, "is_generate_per_split", None), bool):
            raise UserError(f"{type(self).__name__} must set is_generate_per_split: True or False.")
        if self._has_users(*_AFTER_THE_SAMPLES):
            return None  # The samples do not tell what such code will make of them.
        digest = hashlib.sha256(self._settings().encode())
        splits = [split["split"] for split in self.dataset_splits]
        for split in splits if self.is_generate_per_split else [DatasetSplit.TRAIN]:
            for sample in self.generate_samples(data_dir, tmp_dir, split):
                digest.update(ascii((split, self._digested(sample))).encode())
        return digest.hexdigest()

    def _digested(self, sample: Sample | Dropped) -> Any:
        return sample

    def _for_one_run(self) -> Self:
        """A copy, which may take it that its sources do not change."""
        return copy.copy(self)

    def _borrow(self, encoders: Mapping[str, Any]) -> None:
        """Learns of the encoders of `--vocab_from`, before any sample is read."""

    def _settings(self) -> str:
        names = (
            "is_generate_per_split dataset_splits has_inputs vocab_type vocab_filename "
            "approx_vocab_size max_subtoken_length max_samples_for_vocab oov_token "
            "additional_reserved_tokens inputs_prefix targets_prefix _max_sample_length "
            "max_length_ratio drop_duplicates drop_copies"
        )
        return ascii([getattr(self, name) for name in names.split()])

    # The model's view.

    def hparams(self, defaults: ProblemHParams, model_hparams: HParams | None) -> None:
        for feature in self._text_features:
            defaults.modality[feature] = ModalityType.SYMBOL
            defaults.vocab_size[feature] = self._encoders[feature].vocab_size
        defaults.prefix = self._prefixes
        if self.vocab_type == VocabType.CHARACTER:
            defaults.loss_multiplier = 2.0

    def eval_metrics(self) -> list[str]:
        return [*super().eval_metrics(), "bleu", "chrf"]


class Text2SelfProblem(Text2TextProblem):
    """A language model's data: `generate_samples` yields `{"targets": text}`."""

    has_inputs = False

    def eval_metrics(self) -> list[str]:
        return [*Problem.eval_metrics(self), "perplexity"]


class Text2ClassProblem(Text2TextProblem):
    """Classification: `generate_samples` yields `{"inputs": text, "label": integer}`."""

    num_classes: int

    def class_labels(self, data_dir: str) -> Sequence[str]:
        """The name of each class."""
        return [f"ID_{i}" for i in range(self.num_classes)]

    @property
    def _text_features(self) -> list[str]:
        return ["inputs"]

    def feature_encoders(self, data_dir: str) -> dict[str, Any]:
        return {**super().feature_encoders(data_dir), **self._other_encoders(data_dir)}

    def _other_encoders(self, data_dir: str) -> dict[str, Any]:
        labels = self.class_labels(data_dir)
        if len(labels) != self.num_classes:
            raise UserError(
                f"{self.name} has {len(labels)} class_labels and num_classes={self.num_classes}. "
                "Make them agree."
            )
        return {"targets": ClassLabelEncoder(labels)}

    def _steps(self, encoders: Mapping[str, Any]) -> list[Step]:
        last = functools.partial(steps.with_class, self.name, self.num_classes)
        return [*super()._steps(encoders), last]

    def hparams(self, defaults: ProblemHParams, model_hparams: HParams | None) -> None:
        defaults.modality = {"inputs": ModalityType.SYMBOL, "targets": ModalityType.CLASS_LABEL}
        defaults.vocab_size = {
            "inputs": self._encoders["inputs"].vocab_size,
            "targets": self.num_classes,
        }
        defaults.prefix = self._prefixes

    def eval_metrics(self) -> list[str]:
        return ["accuracy"]
