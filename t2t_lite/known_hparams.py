"""What each built-in hparam means, and which values it takes. The reference is made from this.

A new one also needs a default in `basic_1` that does what was done without it: that is what the
directories of earlier releases are given.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from t2t_lite import limits

__all__: list[str] = []


class Rule(NamedTuple):
    """Beyond its type, which its first value has fixed."""

    holds: Callable[[Any], bool]
    wanted: str


def between(least: float, most: float) -> Rule:
    return Rule(lambda value: least <= value <= most, f"from {least:,} to {most:,}")


def _count(least: int, most: int) -> Rule:
    holds, wanted = between(least, most)
    return Rule(lambda value: type(value) is int and holds(value), f"a whole number {wanted}")


def _one_of(*choices: str | None) -> Rule:
    return Rule(lambda value: value in choices, f"one of {', '.join(c for c in choices if c)}")


def _matching(pattern: str, wanted: str) -> Rule:
    return Rule(lambda value: bool(re.fullmatch(pattern, value)), wanted)


_ANY = Rule(lambda value: True, "")
_POSITIVE = Rule(lambda value: value > 0, "above 0")
_NOT_NEGATIVE = Rule(lambda value: value >= 0, "0 or more")
_FRACTION = Rule(lambda value: 0 <= value < 1, "at least 0 and below 1")
_WIDTH, _WIDTH_OR_0 = _count(1, limits.WIDTH), _count(0, limits.WIDTH)
_FEW, _FEW_OR_0 = _count(1, limits.LAYERS), _count(0, limits.LAYERS)
BEAM_RULES = ("t2t", "hub", "hub_early")

_Group = dict[str, tuple[Rule, str]]

_BATCHES: _Group = {
    "batch_size": (_POSITIVE, "Tokens of the longer side in a batch, padding included"),
    "use_fixed_batch_size": (_ANY, "Whether `batch_size` counts examples instead"),
    "min_length": (_NOT_NEGATIVE, "Training leaves out examples whose longer side is shorter"),
    "max_length": (_NOT_NEGATIVE, "And those whose longer side is longer. 0 means `batch_size`"),
    "max_input_seq_length": (_NOT_NEGATIVE, "If above 0, inputs are first cut to this length"),
    "max_target_seq_length": (_NOT_NEGATIVE, "Likewise for targets"),
    "eval_drop_long_sequences": (_ANY, "Evaluation too leaves out examples over `max_length`"),
    "min_length_bucket": (_POSITIVE, "Batches are made within buckets of length. The first bound"),
    "length_bucket_step": (Rule(lambda value: value > 1, "above 1"), "The factor between bounds"),
    "pack_dataset": (_ANY, "Packs several examples into a row"),
}
_EVERY_BODY: _Group = {
    "hidden_size": (_WIDTH, "The width"),
    "num_hidden_layers": (_FEW, "The layers of each stack"),
    "initializer": (
        _one_of("uniform_unit_scaling", "normal_unit_scaling", "orthogonal", "uniform", "xavier"),
        "How kernels start",
    ),
    "initializer_gain": (_POSITIVE, "Its scale"),
    "prepend_mode": (
        _one_of("none", "prepend_inputs_masked_attention"),
        "Whether the decoder reads the inputs first. Training then predicts them too, and they do "
        "not count in `batch_size` or `max_length` a second time",
    ),
}
_MODALITIES: _Group = {
    "input_modalities": (_ANY, "Replaces the problem's, as in `inputs:image:identity`"),
    "target_modality": (_ANY, "Likewise, as in `class_label:class_label_2d`"),
    "shared_embedding": (_ANY, "Inputs and targets share a table, if they have one size"),
    "shared_embedding_and_softmax_weights": (_ANY, "So does the output layer"),
    "multiply_embedding_mode": (
        _one_of("sqrt_depth", "none"),
        "Whether embeddings are scaled by the root of the width",
    ),
    "decoder_start_id": (_ANY, "The id that the decoder reads first; -1 for a vector of zeros"),
    "softmax_scaled": (_ANY, "Whether logits are divided by the root of the width"),
    "softmax_bias": (_ANY, "Whether they have a bias"),
    "audio_mel_bins": (_WIDTH, "The bands of the log-mel spectrum"),
    "audio_compression": (
        _FEW_OR_0,
        "The blocks of the waveform and spectral modalities, less one. 0 means 7 and 1",
    ),
}
_TRANSFORMER: _Group = {
    "num_encoder_layers": (_FEW_OR_0, "If above 0, in place of `num_hidden_layers`"),
    "num_decoder_layers": (_FEW_OR_0, "Likewise"),
    "filter_size": (_WIDTH, "The width of the feed-forward network"),
    "ffn_activation": (_one_of("relu", "gelu", "gelu_tanh", "silu"), "Its activation"),
    "ffn_gated": (_ANY, "Whether a second widening multiplies that"),
    "ffn_bias": (_ANY, "Whether it has biases"),
    "num_heads": (_WIDTH, "The heads of attention"),
    "attention_key_channels": (_WIDTH_OR_0, "The keys' width over all heads. 0 is `hidden_size`"),
    "attention_value_channels": (_WIDTH_OR_0, "Likewise for the values"),
    "attention_bias": (_ANY, "Whether its projections have biases"),
    "attention_scaled": (_ANY, "Whether queries are divided by the root of their width"),
    "self_attention_type": (
        _one_of(
            "dot_product", "dot_product_relative", "dot_product_bucketed", "dot_product_rotary"
        ),
        "How distance counts: not at all, as a vector, as T5's bias, or as a rotation",
    ),
    "max_relative_position": (_WIDTH_OR_0, "The greatest distance that the middle two tell apart"),
    "relative_buckets": (_WIDTH, "The ranges of distance in T5's bias"),
    "pos": (
        _one_of("timing", "emb", "none", None),
        "What is added to the embeddings: sinusoids, a learnt row for each position, or nothing",
    ),
    "max_positions": (_WIDTH, "How many such rows there are"),
    "use_target_space_embedding": (_ANY, "Adds a vector for the target language to the inputs"),
    "embedding_norm": (_ANY, "Normalises the input of each stack"),
    "layer_preprocess_sequence": (
        _matching("none|[nd]*", "none, or the letters n (norm) and d (dropout)"),
        "What comes before each sublayer",
    ),
    "layer_postprocess_sequence": (
        _matching("none|[nda]*", "none, or the letters n (norm), d (dropout) and a (add)"),
        "What comes after it",
    ),
    "norm_type": (_one_of("layer", "rms", "none"), "That norm"),
    "norm_epsilon": (_POSITIVE, "What it adds to the variance"),
}
_OTHER_BODIES: _Group = {
    "kernel_height": (_WIDTH, "The window of `neural_gpu` and `xception` along a sequence"),
    "kernel_width": (_WIDTH, "And across an image"),
    "compress_steps": (
        _FEW_OR_0,
        "How often the stem of `resnet` halves the sides. The small image modality does so once",
    ),
    "attention_mechanism": (_one_of("bahdanau", "luong"), "The LSTM's attention"),
    "attention_layer_size": (_WIDTH, "Its width, over its `num_heads`"),
    "output_attention": (_ANY, "Whether the output is attention's, or the LSTM's own"),
    "diagonal_gates": (
        _ANY,
        "Two thirds of the Neural GPU's state move a place at each step (Freivalds and Liepins, "
        "2017)",
    ),
}
_EXPERTS: _Group = {
    "moe_layers": (
        _ANY,
        "Which layers have experts: `all`, `encoder`, `decoder`, a number from 0 for that layer of "
        "both stacks, `decoder_1`, or a list such as `[0,decoder_3]`. Setting it makes "
        "`transformer_moe` the default model, for which empty means `all`",
    ),
    "moe_num_experts": (_FEW, "The experts in a layer"),
    "moe_k": (_FEW, "How many of them a token goes to"),
    "moe_hidden_sizes": (
        _matching(r"\[?[1-9]\d*(, ?[1-9]\d*)*\]?", "a width, or several as in [512,256]"),
        "An expert's hidden layers. It follows `ffn_activation`, `ffn_gated` and `relu_dropout`",
    ),
    "moe_bias": (_ANY, "Whether it has biases"),
    "moe_shared_size": (_WIDTH_OR_0, "The width of one more expert, which every token goes to"),
    "moe_num_groups": (_FEW_OR_0, "If above 0, a token picks groups, and `moe_k` experts in each"),
    "moe_group_k": (_FEW, "How many groups it picks"),
    "moe_gating": (_one_of("bias", "noisy", "switch"), "The routing"),
    "moe_loss_coef": (
        _NOT_NEGATIVE,
        "The weight of the balancing loss. With `bias` and Adam or Muon, any above 0 does the same",
    ),
    "moe_z_loss_coef": (_NOT_NEGATIVE, "That of the z-loss of `switch`"),
}
_REGULARISATION: _Group = {
    "layer_prepostprocess_dropout": (
        _FRACTION,
        "The Transformer's dropout around its sublayers. All such rates are rounded to 256ths",
    ),
    "attention_dropout": (_FRACTION, "That on attention's weights"),
    "relu_dropout": (_FRACTION, "That inside the feed-forward network"),
    "dropout": (_FRACTION, "That of the other bodies, and for your own"),
    "symbol_dropout": (_FRACTION, "The share of ids that are read as blanks, on both sides"),
    "consistency": (
        _NOT_NEGATIVE,
        "If above 0, each batch is computed twice with different dropout, and the loss gains this "
        "times the divergence of each prediction from its twin (R-Drop, whose alpha is twice this)",
    ),
    "label_smoothing": (_FRACTION, "In training only. Its entropy is subtracted from the loss"),
    "weight_decay": (_NOT_NEGATIVE, "An L2 term of the loss, on all but biases"),
    "augmentation": (_ANY, "Random changes to the training examples, as in `crop+flip`"),
    "average_decay": (_FRACTION, "If above 0, a moving average of the weights is what decodes"),
}
_UPDATE: _Group = {
    "optimizer": (_ANY, "A registered one"),
    "optimizer_multistep_accumulate_steps": (_NOT_NEGATIVE, "The batches in one step, or update"),
    "clip_grad_norm": (_NOT_NEGATIVE, "The largest norm of the summed gradient; 0 for any"),
    "freeze": (_ANY, "A regular expression for the names of weights that are not trained"),
    "lora_rank": (_WIDTH_OR_0, "If above 0, only adapters of this rank are trained"),
    "lora_layers": (_ANY, "A regular expression for the layers that get one"),
}
_RATE: _Group = {
    "learning_rate_schedule": (_ANY, "A product of factors, as in `constant*budget`"),
    "learning_rate_constant": (_POSITIVE, "The factor `constant`"),
    "learning_rate_warmup_fraction": (_FRACTION, "The share of the budget in which `budget` rises"),
    "learning_rate_hold_fraction": (_FRACTION, "And that in which it holds, before it falls to 0"),
    "learning_rate_warmup_steps": (
        _NOT_NEGATIVE,
        "For `linear_warmup`, and where `rsqrt_decay`, `rsqrt_normalized_decay`, `exp_decay` and "
        "`single_cycle_cos_decay` begin",
    ),
    "learning_rate_decay_steps": (_POSITIVE, "For `linear_decay`, `cosdecay` and `exp_decay`"),
    "learning_rate_decay_rate": (_POSITIVE, "What `exp_decay` comes to in so many steps"),
    "learning_rate_decay_staircase": (_ANY, "Whether it does so at once"),
    "learning_rate": (_POSITIVE, "Read by the factor `legacy` alone"),
    "learning_rate_decay_scheme": (_one_of("noam", "none", "exp", "sqrt"), "Its shape"),
}
_OPTIMIZERS: _Group = {
    "optimizer_muon_momentum": (_FRACTION, "Of the hidden kernels. Other weights get Adam"),
    "optimizer_muon_weight_decay": (_NOT_NEGATIVE, "Their decay, which is apart from the loss"),
    "optimizer_muon_embedding_decay": (_NOT_NEGATIVE, "That of the embeddings"),
    "optimizer_adam_beta1": (_FRACTION, "The decay of the gradient's average"),
    "optimizer_adam_beta2": (_FRACTION, "That of its square's"),
    "optimizer_adam_epsilon": (_POSITIVE, "Added to the root of that"),
    "optimizer_adam_w_weight_decay": (_NOT_NEGATIVE, "A decay of matrices, apart from the loss"),
    "optimizer_momentum_momentum": (_FRACTION, "The decay of the gradients' sum"),
    "optimizer_momentum_nesterov": (_ANY, "Whether the step looks ahead"),
    "optimizer_adafactor_factored": (_ANY, "Whether a matrix has just a row and a column of state"),
    "optimizer_adafactor_multiply_by_parameter_scale": (
        _ANY,
        "Whether the rate is relative to the weight's size",
    ),
    "optimizer_adafactor_clipping_threshold": (_NOT_NEGATIVE, "The largest RMS of an update"),
    "optimizer_adafactor_beta1": (_FRACTION, "If above 0, its momentum"),
    "optimizer_adafactor_decay_type": (_one_of("pow", "adam"), "How the squares are averaged"),
    "optimizer_adafactor_memory_exponent": (_POSITIVE, "For `pow`"),
    "optimizer_adafactor_beta2": (_FRACTION, "For `adam`"),
    "optimizer_yellowfin_learning_rate": (_POSITIVE, "The rate that it starts from"),
    "optimizer_yellowfin_momentum": (_FRACTION, "And the momentum"),
    "optimizer_yellowfin_beta": (_FRACTION, "The decay of its averages"),
    "optimizer_yellowfin_window": (_POSITIVE, "The steps in which it finds the range of curvature"),
    "optimizer_kfac_damping": (_POSITIVE, "Added to the Fisher matrix, shared by its two factors"),
    "optimizer_kfac_norm_constraint": (
        _NOT_NEGATIVE,
        "The largest squared length of a step in that matrix's norm; 0 for any",
    ),
    "optimizer_kfac_momentum": (_FRACTION, "Its momentum"),
    "optimizer_kfac_momentum_type": (
        _one_of("adam", "regular"),
        "Whether the gradient has that, or the step",
    ),
    "optimizer_kfac_measure_every": (_POSITIVE, "The steps between passes with sampled targets"),
    "optimizer_kfac_invert_every": (_POSITIVE, "Those between inversions"),
    "optimizer_kfac_decay": (_FRACTION, "Of the factors' moving averages"),
    "optimizer_kfac_largest_factor": (_POSITIVE, "A larger one is kept as a diagonal"),
}
_DECODING: _Group = {
    "decode_beam_size": (_POSITIVE, "The decoder's default `beam_size`"),
    "decode_alpha": (_NOT_NEGATIVE, "Its `alpha`"),
    "decode_beam_rule": (_one_of(*BEAM_RULES), "Its `beam_rule`"),
    "decode_min_length": (_NOT_NEGATIVE, "Its `min_length`"),
    "decode_max_length": (_NOT_NEGATIVE, "Its `max_length`"),
    "decode_no_repeat_ngram_size": (_NOT_NEGATIVE, "Its `no_repeat_ngram_size`"),
    "sampling_method": (_one_of("argmax", "random"), "Whether it samples by default"),
    "sampling_temp": (_NOT_NEGATIVE, "The temperature of that"),
}

GROUPS = {
    "Batches": _BATCHES,
    "Every body": _EVERY_BODY,
    "Modalities": _MODALITIES,
    "The Transformer": _TRANSFORMER,
    "Other bodies": _OTHER_BODIES,
    "Experts": _EXPERTS,
    "Against overfitting": _REGULARISATION,
    "The update": _UPDATE,
    "The learning rate": _RATE,
    "Each optimizer's own": _OPTIMIZERS,
    "Decoding": _DECODING,
}
RULES = {
    name: rule for group in GROUPS.values() for name, (rule, _) in group.items() if rule is not _ANY
}
