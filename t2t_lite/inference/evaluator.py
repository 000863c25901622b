"""Scores a model, as it stands, on a split."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from t2t_lite.data_generators.problem_hparams import predicts_per_step, tokens_per_input_step
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.data_generators.records.tfrecord import Example
from t2t_lite.errors import UnknownNameError
from t2t_lite.inference.codec import Codec
from t2t_lite.inference.engines.tensorflow_engine import TensorFlowEngine
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.metrics.text import TEXT_METRICS, Decoded
from t2t_lite.metrics.tokens import TOKEN_METRICS, TokenScores
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline import batching
from t2t_lite.pipeline.examples import Examples
from t2t_lite.special_tokens import EOS_ID

__all__: list[str] = []

Scores = dict[str, float]

_FEWEST_SAMPLED = 8
_MOST_SAMPLED = 1000
_MOST_TOKENS_SAMPLED = 20_000
_QUICK_SEARCH = DecodeSettings(beam_size=1, temperature=0)
_SPARE_LENGTH = 10
_TOKENS_READ_AT_ONCE = 200_000


class _Result(NamedTuple):
    judged: TokenScores
    is_truncated: bool
    texts: Any  # The input, the output and the reference, if the example was decoded.


class Evaluator:
    """Scores a model, as it stands, on examples of one split.

    Attributes:
        metrics: The names of the scores. Those of a mixture's task end in `/TASK`.
        usable: The places of the examples that `eval_drop_long_sequences` leaves.
        decoded: The texts of the latest `score`, if any metric needed them.
    """

    def __init__(
        self,
        model: T2TModel,
        data: StoredData,
        split: str,
        more_metrics: Sequence[str] = (),
        autoregressive: bool = False,
    ) -> None:
        hparams, self._problem = model.hparams, model.problem_hparams
        self.metrics = list(dict.fromkeys(["loss", *data.problem.eval_metrics(), *more_metrics]))
        self.decoded: Decoded | None = None
        known = TOKEN_METRICS | (TEXT_METRICS if self._problem.has_inputs else {})
        tasks = data.problem_hparams(hparams).tasks  # The model may have trained on others.
        self._tasks = {name: ["loss", *task["metrics"]] for name, task in tasks.items()}
        self._own_metrics = list(self.metrics)
        self.metrics += [f"{m}/{task}" for task, names in self._tasks.items() for m in names]
        for name in (metric.partition("/")[0] for metric in self.metrics):
            if name not in known:
                raise UnknownNameError(f"metric of {data.problem.name}", name, known)
        self._runner, self._codec = (
            TensorFlowEngine(model, autoregressive),
            Codec(self._problem, hparams),
        )
        self._examples = Examples(data, split, self._problem, hparams)
        self._limits = [self._codec.input_limit, self._codec.target_limit]
        longest = batching.truncated_lengths(self._examples.lengths, hparams).max(1, initial=0)
        bound = batching.max_length(hparams) if hparams.eval_drop_long_sequences else np.inf
        self.usable, self._count = np.flatnonzero(longest <= bound), len(longest)
        if predicts_per_step(self._problem):
            model._check_lengths(*self._examples.lengths.T)

    def keep_only(self, task: str) -> None:
        if task not in self._tasks:
            raise UnknownNameError("task", task, self._tasks, "Only a mixture has tasks.")
        is_own = self._examples.tasks == list(self._tasks).index(task)
        self.usable, self._count = self.usable[is_own[self.usable]], int(is_own.sum())

    def sample(self, targets: float) -> np.ndarray:
        """Places of examples with about that many targets. A larger sample extends a smaller."""
        places = self.sample_of(_MOST_SAMPLED)
        lengths = np.minimum(self._examples.lengths[places], self._limits)
        fitting = min(
            np.searchsorted(lengths[:, 1].cumsum(), targets, "right"),
            np.searchsorted(lengths.max(1).cumsum(), _MOST_TOKENS_SAMPLED, "right"),
        )
        return places[: max(fitting, _FEWEST_SAMPLED * max(len(self._tasks), 1))]

    def sample_of(self, count: int) -> np.ndarray:
        """The tasks of a mixture take turns."""
        places = np.random.default_rng(0).permutation(self.usable)
        tasks, turns = self._examples.tasks[places], np.zeros(len(places), int)
        for task in range(len(self._tasks)):
            turns[tasks == task] = np.arange(np.count_nonzero(tasks == task))
        return places[np.argsort(turns, kind="stable")][:count]

    def compile(self) -> None:
        """Does the work that only the first `score_quickly` would have."""
        self.score(self.usable[:1], _QUICK_SEARCH, extra_length=0)

    def score_quickly(self, places: np.ndarray) -> Scores:
        """Decodes greedily, and stops an output that has grown longer than any reference has."""
        inputs, targets = np.minimum(self._examples.lengths[places], self._limits).T
        growth = max(int((targets - inputs).max()), 0) + _SPARE_LENGTH
        return self.score(places, _QUICK_SEARCH, min(growth, self._codec.extra_length))

    def score(
        self, places: np.ndarray, settings: DecodeSettings, extra_length: int | None = None
    ) -> Scores:
        lengths = (settings.extra_length, extra_length, self._codec.extra_length)
        extra = next(n for n in lengths if n is not None)
        results = [r for part in self._parts(places) for r in self._results(part, settings, extra)]
        scores = _scores(self._own_metrics, results)
        self.decoded = _decoded(results) if results[0].texts else None
        for number, (task, names) in enumerate(self._tasks.items()):
            own = list(itertools.compress(results, self._examples.tasks[places] == number))
            scores |= {f"{name}/{task}": value for name, value in _scores(names, own).items()}
        counts = {
            "examples": len(places),
            "truncated": sum(result.is_truncated for result in results),
            "excluded": self._count - len(self.usable),
        }
        scores |= {name: count for name, count in counts.items() if count}
        return {f"eval_{name}": value for name, value in scores.items()}

    def _parts(self, places: np.ndarray) -> list[np.ndarray]:
        """Images and recordings would not all fit in memory."""
        weight = tokens_per_input_step(self._problem)
        part = (self._examples.lengths[places] @ [weight, 1]).cumsum() // _TOKENS_READ_AT_ONCE
        return np.split(places, np.flatnonzero(np.diff(part)) + 1)

    def _results(
        self, places: np.ndarray, settings: DecodeSettings, extra_length: int
    ) -> Iterator[_Result]:
        limit = self._codec.limit(settings.max_input_size)
        whole = self._examples.read(places)
        examples = [self._shortened(example, limit) for example in whole]
        found: Sequence[Any] = [None] * len(whole)
        if any(name.partition("/")[0] in TEXT_METRICS for name in self.metrics):
            keys = [(settings.seed % 2**31, int(place)) for place in places]
            found = self._runner.search(
                [e["inputs"] for e in examples], settings, extra_length, keys
            )
        rows = zip(whole, examples, self._runner.score(examples), found, strict=True)
        for example, cut, judged, beams in rows:
            is_truncated = any(len(cut[name]) < len(example[name]) for name in cut)
            yield _Result(
                judged, is_truncated, beams and self._texts(example, beams[0].ids, settings)
            )

    def _shortened(self, example: Example, input_limit: int) -> dict[str, Any]:
        shortened = {"targets": example["targets"][: self._codec.target_limit]}
        if "inputs" in example:
            shortened["inputs"] = self._codec.shortened(example["inputs"], input_limit)
            if predicts_per_step(self._problem):
                length = min(map(len, shortened.values()))
                shortened = {name: steps[:length] for name, steps in shortened.items()}
        return shortened

    def _texts(self, example: Example, output: list, settings: DecodeSettings) -> tuple[str, ...]:
        """The input, the output and the reference. An input that is no text has a hash."""
        inputs, targets = example["inputs"], example["targets"].tolist()
        if self._problem.feature("inputs").has_eos:
            given = self._problem.vocabulary["inputs"].decode(inputs[:-1].tolist())
        else:
            given = hashlib.sha256(inputs.tobytes()).hexdigest()
        if self._problem.feature("targets").step_shape:
            targets = targets[: len(output)]
        elif self._problem.feature("targets").has_eos and targets[-1] == EOS_ID:
            targets.pop()
        return given, *(self._codec.text(ids, settings.keep_markers) for ids in (output, targets))


def _scores(names: Sequence[str], results: Sequence[_Result]) -> Scores:
    if not results:
        return {}
    judged = [result.judged for result in results]
    scores = {name: TOKEN_METRICS[name](judged) for name in names if name in TOKEN_METRICS}
    if wanted := [name for name in names if name in TEXT_METRICS]:
        scores |= {name: TEXT_METRICS[name](_decoded(results)) for name in wanted}
    return scores


def _decoded(results: Sequence[_Result]) -> Decoded:
    return Decoded(*zip(*(result.texts for result in results), strict=True))
