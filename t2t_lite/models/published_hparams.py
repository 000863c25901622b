"""The sets behind `docs/results.md`. Each is fitted to one problem, and to minutes on two cores."""

from typing import Any

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.models.transformer_hparams import transformer_lite


def _for_text(**values: Any) -> HParams:
    """`transformer_lite` with SwiGLU and the other automatic settings for text."""
    usual = {
        "hidden_size": 128,
        "num_heads": 4,
        "filter_size": 256,
        "ffn_gated": True,
        "ffn_activation": "silu",
        "learning_rate_constant": 0.008,
        "learning_rate_warmup_fraction": 0.05,
        "optimizer_muon_embedding_decay": 0.1,
    }
    return transformer_lite().override_from_dict(usual | values)


@registry.register_hparams
def transformer_lite_multi30k() -> HParams:
    """For 30 minutes on `multi30k_ende_tok`. Its beam search follows the paper."""
    return _for_text(
        num_encoder_layers=4,
        num_decoder_layers=2,
        consistency=1.0,
        layer_prepostprocess_dropout=0.125,
        max_length=100,
        max_target_seq_length=100,
        decode_beam_size=5,
        decode_beam_rule="hub",
    )


@registry.register_hparams
def transformer_lite_cmudict() -> HParams:
    """For 60 minutes on `g2p_cmudict_pronasyl`."""
    return _for_text(
        num_encoder_layers=4,
        num_decoder_layers=2,
        layer_prepostprocess_dropout=0.15,
        optimizer_muon_weight_decay=0.2,
        optimizer_muon_embedding_decay=0.2,
        batch_size=4096,
        min_length_bucket=10,
        length_bucket_step=1.3,
    )


@registry.register_hparams
def transformer_lite_ptb() -> HParams:
    """For 30 minutes on `languagemodel_ptb10k_stream`."""
    return _for_text(
        num_hidden_layers=4,
        hidden_size=192,
        filter_size=384,
        layer_prepostprocess_dropout=0.15,
        optimizer_muon_weight_decay=0.2,
        optimizer_muon_embedding_decay=0.2,
        label_smoothing=0.0,
        max_length=256,
    )


@registry.register_hparams
def transformer_lite_shakespeare() -> HParams:
    """For 3 minutes on `languagemodel_shakespeare`."""
    return _for_text(num_hidden_layers=3, label_smoothing=0.0, max_length=256)
