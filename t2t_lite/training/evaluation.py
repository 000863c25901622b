"""Scores a model on a split: during training, and for `t2t-eval`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from t2t_lite import machine
from t2t_lite.data_generators.problem import DatasetSplit, split_name
from t2t_lite.data_generators.stored_data import StoredData
from t2t_lite.data_generators.text_encoder import EOS_ID
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.importers.opening import open_model
from t2t_lite.importers.pretrained import Options
from t2t_lite.inference.codec import Codec
from t2t_lite.inference.runner import Runner
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.metrics.text import TEXT_METRICS, Decoded
from t2t_lite.metrics.tokens import TOKEN_METRICS
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline import batching
from t2t_lite.pipeline.examples import Examples
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir

__all__ = ["evaluate"]

Scores = dict[str, float]

_FEWEST_SAMPLED = 8
_MOST_SAMPLED = 1000
_MOST_TOKENS_SAMPLED = 20_000
_QUICK_SEARCH = DecodeSettings(beam_size=1)
_SPARE_LENGTH = 10


def evaluate(
    output_dir: StrPath,
    data_dir: StrPath,
    *,
    use_test_set: bool = False,
    settings: DecodeSettings | None = None,
    problem: str | None = None,
    precision: str = "float32",
    **options: Any,
) -> Scores:
    """Scores a trained model on the whole dev set.

    Args:
        output_dir: The model directory.
        data_dir: A data directory with the model's vocabulary.
        use_test_set: Scores the test set instead.
        settings: How to decode. The default is the decoder's.
        problem: Which problem of the directory, if not the one that the model was trained on.
        precision, **options: As for `t2t_lite.load`.

    Returns:
        `eval_loss` and the problem's metrics; the number of `eval_examples`; and, if there are any,
        how many were `eval_truncated` to the length limits or `eval_excluded` by them.
    """
    if ModelDir(output_dir).is_t2ts():  # Its vocabulary is with its data.
        options |= {"data_dir": data_dir, "problem": problem}
    found = open_model(output_dir, Options(**options))
    data = StoredData(data_dir, problem, like=found.settings.problem)
    split = DatasetSplit.TEST if use_test_set else DatasetSplit.EVAL
    if not data.shards(split):
        flags = "--test_*" if use_test_set else "--eval_*"
        raise UserError(
            f"{data.path} has no {split_name(split)} set. Run t2t-datagen with the {flags} flags."
        )
    data.check_ids(found.problem, found.hparams, output_dir)
    evaluator = Evaluator(found.build(machine.resolve_precision(precision)), data, split)
    if not len(evaluator.usable):
        raise UserError(
            f"The {split_name(split)} set in {data.path} has no example to score. Give it some, "
            "or pass --hparams=eval_drop_long_sequences=false."
        )
    return evaluator.score(evaluator.usable, settings or DecodeSettings())


class Evaluator:
    """Scores a model, as it stands, on examples of one split.

    Attributes:
        metrics: The names of the scores.
        usable: The places of the examples that `eval_drop_long_sequences` leaves.
    """

    def __init__(self, model: T2TModel, data: StoredData, split: str) -> None:
        hparams, self._problem = model.hparams, model.problem_hparams
        self.metrics = list(dict.fromkeys(["loss", *data.problem.eval_metrics()]))
        known = TOKEN_METRICS | (TEXT_METRICS if self._problem.has_inputs else {})
        for name in self.metrics:
            if name not in known:
                raise UnknownNameError(f"metric of {data.problem.name}", name, known)
        self._runner, self._codec = Runner(model), Codec(self._problem, hparams)
        self._examples = Examples(data, split, self._problem, hparams)
        self._limits = [self._codec.input_limit, self._codec.target_limit]
        longest = batching.truncated_lengths(self._examples.lengths, hparams).max(1, initial=0)
        bound = batching.max_length(hparams) if hparams.eval_drop_long_sequences else np.inf
        self.usable = np.flatnonzero(longest <= bound)

    def sample(self, tokens: float) -> np.ndarray:
        """Places of examples with about that many tokens. A larger sample begins with a smaller."""
        places = self.sample_of(_MOST_SAMPLED)
        costs = np.minimum(self._examples.lengths[places], self._limits).max(1).cumsum()
        fitting = np.searchsorted(costs, min(tokens, _MOST_TOKENS_SAMPLED), "right")
        return places[: max(fitting, _FEWEST_SAMPLED)]

    def sample_of(self, count: int) -> np.ndarray:
        return np.random.default_rng(0).permutation(self.usable)[:count]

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
        limit = settings.max_input_size if settings.max_input_size > 0 else self._limits[0]
        whole = [{f: ids.tolist() for f, ids in e.items()} for e in self._examples.read(places)]
        examples = [self._shortened(example, limit) for example in whole]
        judged = self._runner.judge(examples)
        scores = {m: TOKEN_METRICS[m](judged) for m in self.metrics if m in TOKEN_METRICS}
        if wanted := [name for name in self.metrics if name in TEXT_METRICS]:
            sources = [example["inputs"] for example in examples]
            lengths = (settings.extra_length, extra_length, self._codec.extra_length)
            found = self._runner.search(
                sources, settings, next(n for n in lengths if n is not None)
            )
            decoded = Decoded(
                inputs=[tuple(example["inputs"]) for example in whole],
                outputs=[self._codec.text(beams[0].ids, settings.keep_markers) for beams in found],
                references=[self._reference(example["targets"], settings) for example in whole],
            )
            scores |= {name: TEXT_METRICS[name](decoded) for name in wanted}
        counts = {
            "examples": len(places),
            "truncated": sum(a != b for a, b in zip(whole, examples, strict=True)),
            "excluded": len(self._examples) - len(self.usable),
        }
        scores |= {name: count for name, count in counts.items() if count}
        return {f"eval_{name}": value for name, value in scores.items()}

    def _shortened(self, example: dict[str, list[int]], input_limit: int) -> dict[str, list[int]]:
        shortened = {"targets": example["targets"][: self._codec.target_limit]}
        if "inputs" in example:
            shortened["inputs"] = self._codec.shortened(example["inputs"], input_limit)
        return shortened

    def _reference(self, ids: Sequence[int], settings: DecodeSettings) -> str:
        has_end = ids[-1] == EOS_ID and not self._problem.is_classification
        return self._codec.text(ids[:-1] if has_end else ids, settings.keep_markers)
