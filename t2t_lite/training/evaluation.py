"""Scores a trained model on a data directory: what `t2t-eval` does."""

from collections.abc import Sequence
from typing import Any

from t2t_lite.data_generators.problem import DatasetSplit, split_name
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.errors import UserError
from t2t_lite.importers.pretrained import Options
from t2t_lite.inference import loading
from t2t_lite.inference.evaluator import Evaluator
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.metrics import comparison
from t2t_lite.metrics.text import Decoded
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.model_dir import ModelDir

__all__ = ["evaluate"]


def evaluate(
    output_dir: StrPath,
    data_dir: StrPath,
    *,
    use_test_set: bool = False,
    settings: DecodeSettings | None = None,
    problem: str | None = None,
    precision: str = "float32",
    metrics: Sequence[str] = (),
    autoregressive: bool = False,
    ensemble_with: Sequence[StrPath] = (),
    baseline_dir: StrPath | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Scores a trained model on the whole dev set.

    Args:
        output_dir: The model directory.
        data_dir: A data directory with the model's vocabulary.
        use_test_set: Scores the test set instead.
        settings: How to decode. The default is the decoder's.
        problem: Which problem of the directory, if not the one that the model was trained on.
        metrics: More than the problem's own.
        autoregressive: Whether loss and accuracy follow the model's own ids, not the right ones.
        baseline_dir: Another model, to score as well, and to test against in BLEU and chrF.
        precision, ensemble_with, **options: As for `t2t_lite.load`. A `task` of a mixture is
            scored alone.

    Returns:
        `eval_loss` and the problem's metrics; the number of `eval_examples`; and, if there are any,
        how many were `eval_truncated` to the length limits or `eval_excluded` by them. BLEU and
        chrF each have a `_signature`. A baseline adds each score's `_baseline`, and a `_p_value`
        for those two.
    """
    of_text = "inputs_prefix", "source_language", "target_language"
    Options(**options)._refuse(of_text, "a data directory, whose text is encoded already")
    how = data_dir, use_test_set, settings, problem, precision, metrics, autoregressive
    scores, texts = _evaluated(output_dir, ensemble_with, *how, **options)
    others = None
    if baseline_dir:
        options["checkpoint_path"] = None
        theirs, others = _evaluated(baseline_dir, (), *how, **options)
        if theirs["eval_examples"] != scores["eval_examples"]:
            raise UserError(
                "The two models leave out different examples. Give both one max_length."
            )
        scores |= {f"{name}_baseline": x for name, x in theirs.items() if isinstance(x, float)}
    if texts:
        names = [name for name in comparison.SIGNED if f"eval_{name}" in scores]
        baseline = others.outputs if others else None
        signed = comparison.score_lines(texts.outputs, texts.references, names, baseline=baseline)
        for name, score in signed.items():
            scores[f"eval_{name}_signature"] = score.signature
            scores |= {f"eval_{name}_p_value": score.p_value} if others else {}
    return scores


def _evaluated(
    output_dir: StrPath,
    ensemble_with: Sequence[StrPath],
    data_dir: StrPath,
    use_test_set: bool,
    settings: DecodeSettings | None,
    problem: str | None,
    precision: str,
    metrics: Sequence[str],
    autoregressive: bool,
    **options: Any,
) -> tuple[dict[str, Any], Decoded | None]:
    task = options.pop("task", None)
    if ModelDir(output_dir).is_t2ts():  # Its vocabulary is with its data.
        options |= {"data_dir": data_dir, "problem": problem}
    members = loading.open_all(output_dir, ensemble_with, Options(**options))
    found = members[0]
    data = StoredData(data_dir, problem, like=found.settings.problem)
    split = DatasetSplit.TEST if use_test_set else DatasetSplit.EVAL
    if not data.shards(split):
        flags = "--test_*" if use_test_set else "--eval_*"
        raise UserError(
            f"{data.path} has no {split_name(split)} set. Run t2t-datagen with the {flags} flags."
        )
    data.check_ids(found.problem, found.hparams, output_dir)
    evaluator = Evaluator(loading.built(members, precision), data, split, metrics, autoregressive)
    if task is not None:
        evaluator.keep_only(task)
    if not len(evaluator.usable):
        raise UserError(
            f"The {split_name(split)} set in {data.path} has no example to score. Give it some, "
            "or pass --hparams=eval_drop_long_sequences=false."
        )
    settings = settings or DecodeSettings()
    if settings.split_sentences or settings.mbr or settings._candidates > 1:
        raise UserError("Evaluation scores one search for each example. Use t2t-decoder for more.")
    return evaluator.score(evaluator.usable, settings), evaluator.decoded
