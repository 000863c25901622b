"""The hparams sets that all others extend."""

from typing import Any

from t2t_lite import hparam_specs, registry
from t2t_lite.hparams import HParams

__all__ = ["basic_params1"]


def override(hparams: HParams, **values: Any) -> HParams:
    """Changes existing hparams in place, and returns them. Each set is written as such changes."""
    return hparams.override_from_dict(values)


@registry.register_hparams("basic_1")
def basic_params1() -> HParams:
    """T2T's base set, for models of your own. It lacks the Transformer's hparams."""
    return HParams(**hparam_specs.defaults())


@registry.register_hparams
def basic_lite() -> HParams:
    """For minutes on a CPU: Muon, and a learning rate that decays to 0 over the budget."""
    return override(
        basic_params1(),
        min_length_bucket=16,
        length_bucket_step=1.3,
        dropout=0.0,
        initializer="uniform_unit_scaling",
        initializer_gain=1.0,
        weight_decay=0.0,
        clip_grad_norm=1.0,
        optimizer="muon",
        optimizer_muon_weight_decay=0.1,
        optimizer_adam_beta1=0.9,
        optimizer_adam_beta2=0.98,
        learning_rate_schedule="constant*budget",
        learning_rate_constant=0.007,
        learning_rate_hold_fraction=0.2,
        decode_alpha=1.0,
    )
