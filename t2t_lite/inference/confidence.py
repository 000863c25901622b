"""Turns an output's log-probability into a confidence, by Platt scaling on the dev set.

The confidence of a word or a class is the probability that it is exactly right. That of a sentence
is its expected chrF, over 100.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# Without calibration, a word has its own probability, and a sentence the mean of its tokens'.
_OF_WORDS, _OF_SENTENCES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)
_PRIOR_STRENGTH = 2.0  # It keeps a tiny dev set from deciding alone.
_NEWTON_STEPS = 30


def confidence(log_prob: float, tokens: int, corpus: Mapping[str, Any]) -> float:
    weights = corpus.get("calibration") or _uncalibrated(corpus)
    features = _features(log_prob, tokens)
    return round(_sigmoid(sum(w * x for w, x in zip(weights, features, strict=True))), 4)


def calibrate(
    log_probs: Sequence[float],
    tokens: Sequence[int],
    qualities: Sequence[float],
    corpus: Mapping[str, Any],
) -> list[float]:
    """The weights of a logistic regression on outputs whose quality is known, from 0 to 1."""
    features = np.array(list(map(_features, log_probs, tokens)))
    prior = np.array(_uncalibrated(corpus))
    # Each squared error of a bounded score counts for more than that of a right or wrong one.
    strength = _PRIOR_STRENGTH if corpus.get("words") else _PRIOR_STRENGTH / 10
    weights = np.zeros(len(prior))  # From here Newton's method does not overshoot.
    for _ in range(_NEWTON_STEPS):
        predicted = _sigmoid_array(features @ weights)
        gradient = features.T @ (predicted - qualities) + strength * (weights - prior)
        hessian = (features.T * predicted * (1 - predicted)) @ features
        weights -= np.linalg.solve(hessian + strength * np.eye(len(prior)), gradient)
    return weights.round(4).tolist()


def _uncalibrated(corpus: Mapping[str, Any]) -> tuple[float, ...]:
    return _OF_WORDS if corpus.get("words") else _OF_SENTENCES


def _features(log_prob: float, tokens: int) -> tuple[float, float, float]:
    return _logit(log_prob), _logit(log_prob / tokens), 1.0


def _logit(log_prob: float) -> float:
    bounded = min(log_prob, -1e-4) if log_prob > -20 else -20.0  # NaN too.
    return bounded - math.log(-math.expm1(bounded))


def _sigmoid(x: float) -> float:
    return (1 + math.tanh(x / 2)) / 2


def _sigmoid_array(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2
