"""Named settings with types and valid ranges."""

import copy
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, Self

from t2t_lite import limits, t2t_settings
from t2t_lite.errors import UnknownNameError, UserError

__all__ = ["HParams"]

_Rule = tuple[Callable[[Any], bool], str]
_POSITIVE: _Rule = (lambda value: value > 0, "above 0")
_NOT_NEGATIVE: _Rule = (lambda value: value >= 0, "0 or more")
_FRACTION: _Rule = (lambda value: 0 <= value < 1, "at least 0 and below 1")


def _one_of(*choices: str | None) -> _Rule:
    return (lambda value: value in choices, f"one of {', '.join(c for c in choices if c)}")


def between(least: float, most: float) -> _Rule:
    return (lambda value: least <= value <= most, f"from {least:,} to {most:,}")


def _count(least: int, most: int) -> _Rule:
    holds, wanted = between(least, most)
    return (lambda value: type(value) is int and holds(value), f"a whole number {wanted}")


# The valid values of the built-in hparams. A user's own are checked for their type alone.
_RULES: dict[str, _Rule] = {
    name: rule
    for names, rule in {
        "filter_size hidden_size num_heads max_positions attention_layer_size audio_mel_bins "
        "kernel_height kernel_width relative_buckets": _count(1, limits.WIDTH),
        "attention_key_channels attention_value_channels lora_rank max_relative_position "
        "moe_shared_size": _count(0, limits.WIDTH),
        "num_hidden_layers moe_group_k moe_k moe_num_experts": _count(1, limits.LAYERS),
        "num_decoder_layers num_encoder_layers audio_compression compress_steps "
        "moe_num_groups": _count(0, limits.LAYERS),
        "batch_size decode_beam_size initializer_gain "
        "learning_rate learning_rate_constant learning_rate_decay_rate learning_rate_decay_steps "
        "min_length_bucket norm_epsilon optimizer_adam_epsilon "
        "optimizer_yellowfin_learning_rate optimizer_yellowfin_window "
        "optimizer_adafactor_memory_exponent optimizer_kfac_damping optimizer_kfac_invert_every "
        "optimizer_kfac_largest_factor optimizer_kfac_measure_every": _POSITIVE,
        "clip_grad_norm consistency decode_alpha "
        "decode_max_length decode_min_length decode_no_repeat_ngram_size "
        "learning_rate_warmup_steps max_input_seq_length max_length "
        "max_target_seq_length min_length optimizer_multistep_accumulate_steps "
        "optimizer_adafactor_clipping_threshold "
        "optimizer_adam_w_weight_decay optimizer_kfac_norm_constraint "
        "moe_loss_coef moe_z_loss_coef "
        "optimizer_muon_weight_decay sampling_temp weight_decay": _NOT_NEGATIVE,
        "average_decay optimizer_adafactor_beta1 optimizer_adafactor_beta2 "
        "optimizer_kfac_decay optimizer_kfac_momentum "
        "optimizer_momentum_momentum optimizer_yellowfin_beta optimizer_yellowfin_momentum "
        "attention_dropout dropout label_smoothing layer_prepostprocess_dropout "
        "learning_rate_hold_fraction learning_rate_warmup_fraction optimizer_adam_beta1 "
        "optimizer_adam_beta2 optimizer_muon_momentum relu_dropout symbol_dropout": _FRACTION,
        "layer_preprocess_sequence": (
            lambda value: bool(re.fullmatch("none|[nd]*", value)),
            "none, or the letters n (norm) and d (dropout)",
        ),
        "layer_postprocess_sequence": (
            lambda value: bool(re.fullmatch("none|[nda]*", value)),
            "none, or the letters n (norm), d (dropout) and a (add)",
        ),
        "length_bucket_step": (lambda value: value > 1, "above 1"),
        "initializer": _one_of(
            "uniform_unit_scaling", "normal_unit_scaling", "orthogonal", "uniform", "xavier"
        ),
        "learning_rate_decay_scheme": _one_of("noam", "none", "exp", "sqrt"),
        "attention_mechanism": _one_of("bahdanau", "luong"),
        "optimizer_adafactor_decay_type": _one_of("pow", "adam"),
        "optimizer_kfac_momentum_type": _one_of("adam", "regular"),
        "moe_gating": _one_of("bias", "noisy", "switch"),
        "moe_hidden_sizes": (
            lambda value: bool(re.fullmatch(r"\[?[1-9]\d*(, ?[1-9]\d*)*\]?", value)),
            "a width, or several as in [512,256]",
        ),
        "multiply_embedding_mode": _one_of("sqrt_depth", "none"),
        "norm_type": _one_of("layer", "rms", "none"),
        "pos": _one_of("timing", "emb", "none", None),
        "prepend_mode": _one_of("none", "prepend_inputs_masked_attention"),
        "ffn_activation": _one_of("relu", "gelu", "gelu_tanh", "silu"),
        "beam_rule decode_beam_rule": _one_of("t2t", "hub", "hub_early"),
        "sampling_method": _one_of("argmax", "random"),
        "self_attention_type": _one_of(
            "dot_product", "dot_product_relative", "dot_product_bucketed", "dot_product_rotary"
        ),
    }.items()
    for name in names.split()
}

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=\s*(\[[^\]]*\]|[^,]*?)\s*(?:,\s*|$)")


class HParams:
    """Settings that are read and set as attributes.

        hparams = HParams(hidden_size=128, pos="timing")
        hparams.parse("hidden_size=256,pos=none")
        hparams.add_hparam("num_filters", 3)

    Setting a name that was never added, or a value of the wrong type or range, raises `UserError`.
    T2T's names that we lack are answered by the table in `t2t_settings`.
    """

    _values: dict[str, Any]
    _read: set[str]
    _t2t_names = t2t_settings.HPARAMS
    _rules = _RULES

    def __init__(self, **values: Any) -> None:
        self.__dict__.update(_values={}, _read=set())
        for name, value in values.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        """Adds a new name. Its first value fixes its type."""
        if name in self._values:
            raise UserError(f"The hparam {name} exists already. Set it with `hparams.{name} = `.")
        self._values[name] = _checked(name, value, self._rules)

    def set_hparam(self, name: str, value: Any) -> None:
        """Changes the value of an existing name."""
        if not self._answered_as_t2ts(name, value):
            value = _converted(name, value, self._current(name))
            self._values[name] = _checked(name, value, self._rules)

    def override_from_dict(self, values: Mapping[str, Any]) -> Self:
        """Sets several existing names."""
        for name, value in values.items():
            self.set_hparam(name, value)
        return self

    def parse(self, text: str) -> Self:
        """Sets existing names from text such as `hidden_size=256,pos=none,sizes=[1,2]`."""
        return self.override_from_dict(self.parsed(text))

    def parsed(self, text: str) -> dict[str, Any]:
        """The names and values in such text, checked but not set."""
        values = {}
        for name, written in split_assignments(text).items():
            if self._answered_as_t2ts(name, written):
                continue
            like = self._current(name)
            value = _converted(name, _from_text(name, written, like), like)
            values[name] = _checked(name, value, self._rules)
        return values

    def values(self) -> dict[str, Any]:
        """A copy of all names and values."""
        return copy.deepcopy(self._values)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name) if name in self else default

    def names_read(self) -> set[str]:
        """The names that anything has looked up. The others have had no effect."""
        return set(self._read)

    def _answered_as_t2ts(self, name: str, value: Any) -> bool:
        is_foreign = name not in self._values and name in self._t2t_names
        if is_foreign:
            self._t2t_names[name].answer(name, value)
        return is_foreign

    def _current(self, name: str) -> Any:
        if name not in self._values:
            raise UnknownNameError("hparam", name, self._values)
        return self._values[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._values:
            raise MissingHParamError(
                f"The hparams set has no {name}. Choose a set made for this model, or add it to "
                "your own with add_hparam."
            )
        self._read.add(name)
        return self._values[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self.set_hparam(name, value)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __repr__(self) -> str:
        return f"HParams({', '.join(f'{k}={v!r}' for k, v in sorted(self._values.items()))})"


class MissingHParamError(UserError, AttributeError):
    """A model or optimizer read a name that the hparams set lacks."""


def split_assignments(text: str) -> dict[str, str]:
    """`a=1,b=[2,3]` becomes `{"a": "1", "b": "[2,3]"}`."""
    assignments: dict[str, str] = {}
    rest = text.strip()
    while rest:
        match = _ASSIGNMENT.match(rest)
        if not match:
            raise UserError(f"Cannot read the settings at {rest!r}. Write name=value,name=value.")
        if match[1] in assignments:
            raise UserError(f"The hparam {match[1]} is given twice. Give it once.")
        assignments[match[1]] = match[2]
        rest = rest[match.end() :]
    return assignments


def _from_text(name: str, text: str, like: Any) -> Any:
    """Reads `text` as the type of `like`. What does not fit is left for `_converted` to refuse."""
    if isinstance(like, list | tuple):
        items = [item.strip() for item in text.strip("[]").split(",") if item.strip()]
        return [_from_text(name, item, like[0] if like else None) for item in items]
    if isinstance(like, bool):
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    if not isinstance(like, str):
        for number in (int, float):
            try:
                return number(text)
            except ValueError:
                continue
    return text


def _converted(name: str, value: Any, like: Any) -> Any:
    """`value` as the type of `like`, where nothing is lost by that."""
    if like is None or (value is None and (isinstance(like, str) or name not in _RULES)):
        return value
    if isinstance(like, list | tuple) and isinstance(value, list | tuple):
        return [_converted(name, item, like[0] if like else None) for item in value]
    if isinstance(like, bool):
        if value in (0, 1):
            return bool(value)
    elif isinstance(like, int | float):
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if is_number and math.isfinite(value) and type(like)(value) == value:
            return type(like)(value)
    elif isinstance(value, type(like)):
        return value
    wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    raise UserError(f"The hparam {name} takes {wanted.get(type(like), 'a list')}, not {value!r}.")


def _checked(name: str, value: Any, rules: Mapping[str, _Rule]) -> Any:
    try:
        stored = json.loads(json.dumps(value))  # What a model directory will give back.
    except TypeError:
        raise UserError(f"The hparam {name} must be a number, text, a list or None.") from None
    if name in rules:
        holds, wanted = rules[name]
        try:
            valid = holds(stored)
        except TypeError:
            valid = False
        if not valid:
            raise UserError(f"The hparam {name} must be {wanted}, not {value!r}.")
    return stored
