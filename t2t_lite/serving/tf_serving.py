"""The JSON of TensorFlow Serving's REST route, for T2T's `serving_default` signature."""

import base64
import json
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.records import tfrecord
from t2t_lite.errors import UserError
from t2t_lite.inference.engines.engine import Hypothesis
from t2t_lite.special_tokens import EOS_ID


def parse_request(body: bytes, problem: ProblemHParams) -> tuple[list[list[int]], bool]:
    """The ids of each example, and whether they came as `instances` and not as `inputs`."""
    if problem.feature(problem.source).step_shape:
        raise UserError("This route takes ids, and the model does not. Use /v1/decode.")
    try:
        request = json.loads(body)
        if request.pop("signature_name", None) not in (None, "", "serving_default"):
            raise UserError("The only signature here is serving_default. Drop signature_name.")
        [(form, values)] = request.items()
        values = {"instances": values, "inputs": _unwrap(values)}[form]
        contents = [_unwrap(value)["b64"].replace("-", "+").replace("_", "/") for value in values]
        examples = [tfrecord.parse(base64.b64decode(content)) for content in contents]
        rows = [example[problem.source].astype(np.int64, casting="safe") for example in examples]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, DecodeError):
        raise UserError(
            'Send {"instances": [{"b64": EXAMPLE}]}, where each is a serialised tf.train.Example '
            f"with ids as its {problem.source}."
        ) from None
    return [ids.tolist() for ids in rows], form == "instances"


def _unwrap(value: Any) -> Any:
    """A signature with one input lets its name be left out."""
    return value["input"] if isinstance(value, dict) and "input" in value else value


def make_response(
    results: list[list[Hypothesis]], problem: ProblemHParams, beams: int, as_instances: bool
) -> dict[str, Any]:
    """The JSON response. Ids end in EOS and are padded with 0. Several beams add an axis."""
    end = [EOS_ID] * problem.feature("targets").has_eos
    filled = [[*row, *[Hypothesis([], -np.inf, True)] * (beams - len(row))] for row in results]
    ended = [[each.ids + end * (not each.is_cut) for each in row] for row in filled]
    width = max(len(ids) for row in ended for ids in row)
    outputs: list = [[ids + [0] * (width - len(ids)) for ids in row] for row in ended]
    scores: list = [[each.score for each in row] for row in filled]
    if beams == 1:
        outputs, scores = [row[0] for row in outputs], [row[0] for row in scores]
    if as_instances:
        rows = zip(outputs, scores, strict=True)
        return {"predictions": [{"outputs": ids, "scores": score} for ids, score in rows]}
    return {"outputs": {"outputs": outputs, "scores": scores}}
