"""Scores a trained model on a data directory: what `t2t-eval` does."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from t2t_lite.data_generators.problem import DatasetSplit, split_name
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.errors import UserError
from t2t_lite.importers.pretrained import Options
from t2t_lite.inference import loading
from t2t_lite.inference.engines.choice import EngineOptions
from t2t_lite.inference.evaluator import Evaluator
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.metrics import comparison, text
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir

__all__ = ["evaluate"]

_log = logging.getLogger(__name__)


def evaluate(
    output_dir: StrPath,
    data_dir: StrPath,
    *,
    use_test_set: bool = False,
    settings: DecodeSettings | None = None,
    problem: str | None = None,
    engine: str = "auto",
    quantization: str | None = None,
    shortlist: StrPath | None = None,
    precision: str = "float32",
    metrics: Sequence[str] = (),
    autoregressive: bool = False,
    ensemble_with: Sequence[StrPath] = (),
    baseline_dir: StrPath | None = None,
    tokenize: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Scores a trained model on the whole dev set.

    Args:
        output_dir: The model directory, or an export for CTranslate2.
        data_dir: A data directory with the model's vocabulary.
        use_test_set: Scores the test set instead.
        settings: How to decode. The default is the decoder's.
        problem: Which problem of the directory, if not the one that the model was trained on.
        metrics: More metrics than the problem's own.
        autoregressive: Computes loss and accuracy without teacher forcing.
        baseline_dir: Another model, to score as well, and to test against in BLEU and chrF.
        tokenize: sacreBLEU's tokenizer for BLEU. By default the targets' script decides.
        engine, quantization, shortlist, precision, ensemble_with, **options: As for
            `t2t_lite.load`. A `task` of a mixture is scored alone.

    Returns:
        `eval_loss` and the problem's metrics; the number of `eval_examples`; and, if there are any,
        how many were `eval_truncated` to the length limits or `eval_excluded` by them. Each BLEU
        and chrF has a `_signature`. A baseline adds each score's `_baseline`, and a `_p_value`
        for each BLEU and chrF.
    """
    task, settings = options.pop("task", None), settings or DecodeSettings()
    given, split = Options(**options), DatasetSplit.TEST if use_test_set else DatasetSplit.EVAL
    text_options = "inputs_prefix", "source_language", "target_language"
    given.refuse(text_options, "a data directory, whose text is encoded already")
    text.check_tokenizer(tokenize)
    computing = EngineOptions(
        engine=engine, precision=precision, quantization=quantization, shortlist=shortlist
    )
    if autoregressive and not computing.flag_for_ctranslate2:
        computing = dataclasses.replace(computing, engine="tensorflow")  # No other can.
    if settings.return_beams or settings.n_best > 1:
        raise UserError("Evaluation scores one output for each example. Use t2t-decoder for more.")

    def run(path: StrPath, others: Sequence[StrPath], options: Options) -> tuple[Evaluator, dict]:
        if ModelDir.open(path).is_t2t_checkpoint():  # Its vocabulary is with its data.
            options = dataclasses.replace(options, data_dir=data_dir, problem=problem)
        members = loading.open_models(path, others, options)
        data = StoredData(data_dir, problem, like=members[0].settings.problem)
        if not data.shards(split):
            raise UserError(
                f"{data.path} has no {split_name(split)} set. Run t2t-datagen with the "
                f"{'--test_*' if use_test_set else '--eval_*'} flags."
            )
        data.check_ids(members[0].problem, members[0].hparams, path)
        with data.directory.read_lock():
            predictor = loading.make_predictor(members, computing, options)
            evaluator = Evaluator(predictor, data, split, metrics, tokenize, not autoregressive)
            if tokenize and not any(name.startswith("bleu") for name in evaluator.metrics):
                raise UserError("--tokenize is for BLEU. Drop it, or add --metrics=bleu.")
            if task is not None:
                evaluator.keep_only(task)
            if not len(evaluator.usable):
                raise UserError(
                    f"The {split_name(split)} set in {data.path} has no example to score. Give it "
                    "some, or pass --hparams=eval_drop_long_sequences=false."
                )
            return evaluator, evaluator.score(evaluator.usable, settings)

    evaluator, scores = run(output_dir, ensemble_with, given)
    if baseline_dir:
        baseline, theirs = run(baseline_dir, (), dataclasses.replace(given, checkpoint_path=None))
        scores |= {f"{name}_baseline": x for name, x in theirs.items() if isinstance(x, float)}
        scores |= _p_values(evaluator, baseline, tokenize)
    return scores | {f"{name}_signature": x for name, x in evaluator.signatures.items()}


def _p_values(system: Evaluator, baseline: Evaluator, tokenize: str | None) -> dict[str, Any]:
    """The paired bootstrap test of each BLEU and chrF, those of a mixture's tasks included."""
    if system.usable.tolist() != baseline.usable.tolist():
        raise UserError("The two models leave out different examples. Give both one max_length.")
    references = [each.decoded and each.decoded.references for each in (system, baseline)]
    if references[0] != references[1]:
        raise UserError("The two models were trained for different problems. Give --problem.")
    p_values: dict[str, Any] = {}
    for suffix, (_, outputs, targets) in system.texts.items():
        names = [name for name in text.SACREBLEU_METRICS if name + suffix in system.metrics]
        theirs = baseline.texts[suffix].outputs
        tests = comparison.score_lines(outputs, targets, names, baseline=theirs, tokenize=tokenize)
        p_values |= {f"eval_{name}{suffix}_p_value": test.p_value for name, test in tests.items()}
    if not p_values:
        _log.warning("There are no p-values: only BLEU and chrF are tested, and neither is scored.")
    return p_values
