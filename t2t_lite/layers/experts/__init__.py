"""Sparse mixtures of experts (Shazeer et al., 2017). `docs/experts.md` shows how the parts fit.

Everything here takes rows `[rows, depth]` from which padding has been removed.
"""

from t2t_lite.layers.experts.dispatchers import (
    DistributedSingleDispatcher,
    DistributedSparseDispatcher,
    SparseDispatcher,
)
from t2t_lite.layers.experts.expert import FeedForwardExpert
from t2t_lite.layers.experts.gating import (
    BiasBalancedGating,
    Gating,
    NoisyTopKGating,
    Routing,
    SwitchGating,
)
from t2t_lite.layers.experts.mixtures import (
    DistributedMixtureOfExperts,
    LocalMixtureOfExperts,
    Mixed,
    WithSharedExpert,
)
from t2t_lite.layers.experts.parallelism import Parallelism

__all__ = [
    "BiasBalancedGating",
    "DistributedMixtureOfExperts",
    "DistributedSingleDispatcher",
    "DistributedSparseDispatcher",
    "FeedForwardExpert",
    "Gating",
    "LocalMixtureOfExperts",
    "Mixed",
    "NoisyTopKGating",
    "Parallelism",
    "Routing",
    "SparseDispatcher",
    "SwitchGating",
    "WithSharedExpert",
]
