"""The hparams sets that all others extend."""

from t2t_lite import registry
from t2t_lite.hparams import HParams

__all__ = ["basic_params1"]


@registry.register_hparams("basic_1")
def basic_params1() -> HParams:
    """T2T's, for models of your own. It lacks the Transformer's names."""
    return HParams(
        # Batches.
        batch_size=4096,
        use_fixed_batch_size=False,
        min_length=0,
        max_length=0,
        max_input_seq_length=0,
        max_target_seq_length=0,
        eval_drop_long_sequences=False,
        min_length_bucket=8,
        length_bucket_step=1.1,
        pack_dataset=False,
        # The model.
        num_hidden_layers=4,
        hidden_size=64,
        dropout=0.2,
        symbol_dropout=0.0,
        kernel_height=3,
        kernel_width=1,
        compress_steps=0,
        initializer="orthogonal",
        initializer_gain=1.5,
        layer_preprocess_sequence="none",
        layer_postprocess_sequence="dan",
        layer_prepostprocess_dropout=0.1,
        norm_type="layer",
        norm_epsilon=1e-6,
        multiply_embedding_mode="sqrt_depth",
        shared_embedding=False,
        shared_embedding_and_softmax_weights=False,
        max_relative_position=0,
        prepend_mode="none",
        sampling_method="argmax",
        sampling_temp=1.0,
        # Experts. T2T has the first four.
        moe_num_experts=64,
        moe_k=2,
        moe_hidden_sizes="2048",
        moe_loss_coef=0.01,
        moe_layers="",
        moe_gating="bias",
        moe_z_loss_coef=0.001,
        moe_num_groups=0,
        moe_group_k=2,
        moe_shared_size=0,
        moe_bias=False,
        # The loss and the update.
        label_smoothing=0.1,
        weight_decay=1e-6,
        clip_grad_norm=2.0,
        optimizer="adam",
        optimizer_adam_beta1=0.85,
        optimizer_adam_beta2=0.997,
        optimizer_adam_epsilon=1e-6,
        optimizer_momentum_momentum=0.9,
        optimizer_momentum_nesterov=False,
        optimizer_adafactor_beta1=0.0,
        optimizer_adafactor_beta2=0.999,
        optimizer_adafactor_clipping_threshold=1.0,
        optimizer_adafactor_decay_type="pow",
        optimizer_adafactor_factored=True,
        optimizer_adafactor_memory_exponent=0.8,
        optimizer_adafactor_multiply_by_parameter_scale=True,
        optimizer_multistep_accumulate_steps=0,
        # The learning rate.
        learning_rate_schedule="legacy",
        learning_rate=0.1,
        learning_rate_constant=1.0,
        learning_rate_warmup_steps=100,
        learning_rate_decay_scheme="none",
        learning_rate_decay_rate=1.0,
        learning_rate_decay_steps=5000,
        learning_rate_decay_staircase=False,
        # The rest are not in T2T. What other systems' models need:
        decoder_start_id=-1,
        softmax_scaled=False,
        softmax_bias=False,
        # Modalities, by their names of 2017; augmentation; and R-Drop.
        input_modalities="default",
        target_modality="default",
        audio_compression=0,
        audio_mel_bins=40,
        augmentation="default",
        consistency=0.0,
        # Fine-tuning.
        freeze="",
        lora_rank=0,
        lora_layers="^(en|de)coder/",
        # The decoder's defaults.
        decode_beam_size=4,
        decode_alpha=0.6,
        decode_beam_rule="t2t",
        decode_min_length=0,
        decode_max_length=0,
        decode_no_repeat_ngram_size=0,
        # More optimizers, the average of the weights, and the `budget` factor of the schedule.
        optimizer_adam_w_weight_decay=0.01,
        optimizer_yellowfin_learning_rate=1.0,
        optimizer_yellowfin_momentum=0.9,
        optimizer_yellowfin_beta=0.999,
        optimizer_yellowfin_window=20,
        optimizer_kfac_damping=1e-3,
        optimizer_kfac_decay=0.8,
        optimizer_kfac_momentum=0.5,
        optimizer_kfac_momentum_type="adam",
        optimizer_kfac_norm_constraint=0.01,
        optimizer_kfac_measure_every=5,
        optimizer_kfac_invert_every=10,
        optimizer_kfac_largest_factor=1536,
        average_decay=0.0,
        optimizer_muon_momentum=0.95,
        optimizer_muon_weight_decay=0.0,
        optimizer_muon_embedding_decay=0.0,
        learning_rate_warmup_fraction=0.1,
        learning_rate_hold_fraction=0.0,
    )


@registry.register_hparams
def basic_lite() -> HParams:
    """For minutes on a CPU: Muon, and a learning rate that ends with the budget."""
    return basic_params1().override_from_dict(
        {
            "min_length_bucket": 16,
            "length_bucket_step": 1.3,
            "dropout": 0.0,
            "initializer": "uniform_unit_scaling",
            "initializer_gain": 1.0,
            "weight_decay": 0.0,
            "clip_grad_norm": 1.0,
            "optimizer": "muon",
            "optimizer_muon_weight_decay": 0.1,
            "optimizer_adam_beta1": 0.9,
            "optimizer_adam_beta2": 0.98,
            "learning_rate_schedule": "constant*budget",
            "learning_rate_constant": 0.007,
            "learning_rate_hold_fraction": 0.2,
            "decode_alpha": 1.0,
        }
    )
