"""Hparams sets with experts. The two named `base` have T2T's values."""

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.models.basic_hparams import override
from t2t_lite.models.transformer_hparams import (
    transformer_base_v1,
    transformer_lite,
    transformer_small,
    transformer_tiny,
)


def _with_experts(dense: HParams, count: int) -> HParams:
    """Keeps the active parameters per token of `dense`: two experts of half the width."""
    width = str(dense.filter_size // 2)
    return override(dense, moe_layers="all", moe_num_experts=count, moe_hidden_sizes=width)


@registry.register_hparams
def transformer_moe_lite() -> HParams:
    """`transformer_lite` with 8 experts of half the width in every layer."""
    return _with_experts(transformer_lite(), 8)


@registry.register_hparams
def transformer_moe_tiny() -> HParams:
    """`transformer_tiny` with 8 experts of half the width in every layer."""
    return _with_experts(transformer_tiny(), 8)


@registry.register_hparams
def transformer_moe_small() -> HParams:
    """`transformer_small` with 16 experts of half the width in every layer."""
    return _with_experts(transformer_small(), 16)


def _t2t_moe(**values: object) -> HParams:
    usual = {"moe_layers": "2", "moe_gating": "noisy", "moe_loss_coef": 0.01}
    training = {"label_smoothing": 0.0, "dropout": 0.0, "learning_rate_warmup_steps": 2000}
    return transformer_base_v1().override_from_dict(usual | training | values)


@registry.register_hparams
def transformer_moe_base() -> HParams:
    """Five layers, of which the middle one has 64 experts. In T2T it needed `layer_types`."""
    return _t2t_moe(
        num_hidden_layers=5,
        moe_num_experts=64,
        layer_preprocess_sequence="n",
        layer_postprocess_sequence="da",
        max_length=2001,
        max_input_seq_length=2000,
        max_target_seq_length=2000,
    )


@registry.register_hparams
def attention_lm_moe_base() -> HParams:
    """Four layers of width 1,024, of which the third has 32 experts."""
    return _t2t_moe(
        num_hidden_layers=4,
        hidden_size=1024,
        moe_num_experts=32,
        batch_size=8192,
        shared_embedding_and_softmax_weights=False,
    )
