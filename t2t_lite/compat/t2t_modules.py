"""Shims for the `tensor2tensor` modules that users' code imports.

Importing any of them succeeds, since files often import more than they use. Using a name that
t2t-lite lacks raises a `UserError`.
"""

import collections
import functools
import importlib
import itertools
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from t2t_lite import registry
from t2t_lite.compat import t2t_registry
from t2t_lite.compat.shims import GUIDE, ShimModule, tf1_reason, unsupported
from t2t_lite.errors import UserError, nearest
from t2t_lite.hparams import HParams
from t2t_lite.training.tuning.ranges import RangedHParams

ROOT = "tensor2tensor"

_Names = dict[str, Any]

_PACKAGES = (
    *("", "bin", "data_generators", "envs", "layers", "models", "rl", "serving", "utils"),
    *("models.research", "models.video", "visualization"),
)
_MODEL_CODE = (
    *("layers.", "models.", "utils.beam_search", "utils.expert_utils", "utils.learning_rate"),
    *("utils.optimize", "utils.t2t_model"),
)
# Names in `models.transformer` that begin like hparams sets, but are layers.
_TRANSFORMER_LAYERS = ("encode", "decode", "ffn_layer", "prepare_", "self_attention_layer")
_METRICS = {
    "ACC": "accuracy",
    "ACC_TOP5": "accuracy_top5",
    "ACC_PER_SEQ": "accuracy_per_sequence",
    "NEG_LOG_PERPLEXITY": "neg_log_perplexity",
    "APPROX_BLEU": "bleu",
    "ROUGE_2_F": "rouge_2",
    "ROUGE_L_F": "rouge_l",
    "WORD_ERROR_RATE": "wer",
}


@functools.cache
def module(name: str) -> ModuleType:
    """Returns the shim for `tensor2tensor`, or for a module under it."""
    path = name.removeprefix(ROOT).removeprefix(".")
    names = _CONTENTS.get(path, dict)()

    def fallback(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        if path in _PACKAGES:
            return module(f"{name}.{attribute}")
        if f"{path}.".startswith(_MODEL_CODE):
            return unsupported(attribute, _model_code_reason(path, attribute))
        raise _missing_error(name, attribute, names)

    return ShimModule(name, names, fallback)


def _missing_error(owner: str, name: str, names: Iterable[str]) -> UserError:
    close = "".join(f" The nearest is {other}." for other in nearest(name, names)[:1])
    return UserError(
        f"t2t-lite has no {owner}.{name}.{close} docs/t2t-problems.md lists what it has, and "
        f"{GUIDE} shows how to port the rest."
    )


def _model_code_reason(path: str, name: str) -> str:
    rest = name.removeprefix("transformer_")
    if path == "models.transformer" and rest != name and not rest.startswith(_TRANSFORMER_LAYERS):
        return (
            f"t2t-lite has no hparams set {name}. Start from one that t2t-trainer --registry_help "
            f"lists, as {GUIDE} shows."
        )
    return tf1_reason(f"{ROOT}.{path}.{name}")


def _public_names(*modules: str) -> _Names:
    """Returns the public names of some modules of `data_generators`."""
    found = (importlib.import_module(f"t2t_lite.data_generators.{name}") for name in modules)
    return {name: getattr(source, name) for source in found for name in source.__all__}


def _registry() -> _Names:
    kinds = ("model", "problem")
    return {
        **{name: getattr(registry, name) for name in registry.__all__},
        **{f"register_{kind}": getattr(t2t_registry, f"register_{kind}") for kind in kinds},
        "register_base_problem": t2t_registry.register_problem,
        "list_base_problems": registry.list_problems,
        "default_name": lambda entry: registry.default_name(entry.__name__),
        "help_string": registry.help_text,
    }


def _metrics() -> _Names:
    # Any other metric keeps its name. `register_problem` then warns of it and drops it.
    return {"Metrics": ShimModule("Metrics", _METRICS, str.lower)}


def _modalities() -> _Names:
    ours = _public_names("problem")["ModalityType"]
    kinds = {name: value for name, value in vars(ours).items() if name.isupper()}

    def fallback(name: str) -> Any:
        raise _missing_error("ModalityType", name, kinds)

    return {"ModalityType": ShimModule("ModalityType", kinds, fallback)}


def _problem() -> _Names:
    # The length limits, which T2T's function applied, here follow `preprocess_example` anyway.
    return {
        **_public_names("problem"),
        "preprocess_example_common": lambda example, mode, hparams: example,
    }


def _text_encoder() -> _Names:
    def to_unicode(s: str | bytes, ignore_errors: bool = False) -> str:
        return s if isinstance(s, str) else s.decode(errors="ignore" if ignore_errors else "strict")

    def strip_ids(ids: Iterable[int], ids_to_strip: Iterable[int]) -> list[int]:
        return list(itertools.dropwhile(set(ids_to_strip).__contains__, list(ids)[::-1]))[::-1]

    names = _public_names("text_encoder")
    return {
        **names,
        **dict.fromkeys(["native_to_unicode", "to_unicode", "to_unicode_utf8"], to_unicode),
        "to_unicode_ignore_errors": functools.partial(to_unicode, ignore_errors=True),
        "unicode_to_native": lambda s: s,
        "is_unicode": lambda s: isinstance(s, str),
        "strip_ids": strip_ids,
        "RESERVED_TOKENS_BYTES": [token.encode() for token in names["RESERVED_TOKENS"]],
    }


def _tokenizer() -> _Names:
    from t2t_lite.data_generators import generator_utils, tokenizer

    def corpus_token_counts(text_filepattern: str, corpus_max_lines: int | None) -> Any:
        lines = generator_utils.lines_of_files(text_filepattern)
        wanted = itertools.islice(lines, corpus_max_lines or None)
        return collections.Counter(token for line in wanted for token in tokenizer.encode(line))

    return {**_public_names("tokenizer"), "corpus_token_counts": corpus_token_counts}


def _translate_ende() -> _Names:
    from t2t_lite.data_generators.catalogue import translate_ende as ours

    sources = {"_ENDE_TRAIN_DATASETS": ours.TRAIN_SOURCES, "_ENDE_EVAL_DATASETS": ours.DEV_SOURCES}
    return _public_names("catalogue.translate_ende") | sources


def _transformer() -> _Names:
    sets = registry.HPARAMS_SETS
    names = (name for name in sets.names() if name.startswith("transformer_"))
    return {name: sets[name] for name in names if sets.is_built_in(name)}


_CONTENTS: dict[str, Callable[[], _Names]] = {
    "data_generators.algorithmic": lambda: _public_names("catalogue.algorithmic"),
    "data_generators.cnn_dailymail": lambda: _public_names("catalogue.cnn_dailymail"),
    "data_generators.generator_utils": lambda: _public_names("generator_utils"),
    "data_generators.problem": _problem,
    "data_generators.text_encoder": _text_encoder,
    "data_generators.text_problems": lambda: _public_names("text_problems", "text_iterators"),
    "data_generators.tokenizer": _tokenizer,
    "data_generators.translate": lambda: _public_names("translate"),
    "data_generators.translate_ende": _translate_ende,
    "data_generators.translate_enfr": lambda: _public_names("catalogue.translate_enfr"),
    "layers.common_hparams": lambda: {
        "basic_params1": registry.HPARAMS_SETS["basic_1"],
        "RangedHParams": RangedHParams,
    },
    "layers.modalities": _modalities,
    "models.transformer": _transformer,
    "problems": lambda: {"problem": registry.problem, "available": registry.list_problems},
    "utils.contrib": lambda: {"training": lambda: module(f"{ROOT}.utils.hparam")},
    "utils.hparam": lambda: {"HParams": HParams},
    "utils.metrics": _metrics,
    "utils.registry": _registry,
}
