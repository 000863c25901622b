"""Load-balancing metrics of mixture-of-experts layers."""

import logging
from collections.abc import Mapping

import numpy as np

_STARVED = 0.2  # Of the mean load.
_MIN_TOKENS_PER_EXPERT = 1000  # Before a router is checked for collapse.

_log = logging.getLogger(__name__)


class ExpertLoad:
    """Counts the tokens that each expert gets, and warns once of each router that has collapsed.

    `counts` is changed in place.
    """

    def __init__(self, counts: dict[str, list[float]]) -> None:
        self._counts = counts
        self._unchecked: dict[str, np.ndarray] = {}
        self._warned: set[str] = set()

    def add(self, loads: Mapping[str, np.ndarray]) -> None:
        for layer, counts in loads.items():
            self._counts[layer] = np.add(self._counts.get(layer, 0.0), counts, dtype=float).tolist()

    def take(self) -> dict[str, float]:
        """The metrics since the last call. With perfect balance, loads and entropy are all 1."""
        metrics = {}
        for layer in list(self._counts):
            counts = np.array(self._counts.pop(layer))
            loads = counts / counts.mean()
            used = counts[counts > 0] / counts.sum()
            entropy = -used @ np.log(used) / np.log(len(counts)) if len(counts) > 1 else 1
            metrics[f"routing_entropy/{layer}"] = abs(float(entropy))
            metrics |= {f"expert_load/{layer}/{i}": x for i, x in enumerate(loads.tolist())}
            self._unchecked[layer] = self._unchecked.get(layer, 0) + counts
            if self._unchecked[layer].mean() >= _MIN_TOKENS_PER_EXPERT:
                self._check(layer, self._unchecked.pop(layer))
        return metrics

    def _check(self, layer: str, counts: np.ndarray) -> None:
        starved = int((counts < _STARVED * counts.mean()).sum())
        if 2 * starved >= len(counts) and layer not in self._warned:
            self._warned.add(layer)
            _log.warning(
                "The router of %s has collapsed: %d of its %d experts get under a fifth of their "
                "share. If that lasts, choose another moe_gating; with noisy or switch, a higher "
                "moe_loss_coef may do.",
                *(layer, starved, len(counts)),
            )
