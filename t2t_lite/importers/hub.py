"""Reads a T5, BART, Marian or M2M100 model of the Hugging Face hub, without PyTorch."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.encoders.piece_encoder import PieceEncoder
from t2t_lite.data_generators.problem_hparams import ModalityType, ProblemHParams, forced_ids
from t2t_lite.errors import UserError
from t2t_lite.importers import hub_tokenizers
from t2t_lite.importers.hub_families import FAMILIES, Family
from t2t_lite.importers.hub_files import HubFiles
from t2t_lite.importers.pretrained import Options, Pretrained, imported_settings
from t2t_lite.store.checkpoint import LazyArrays
from t2t_lite.store.manifest import Json

#: The `hparams_set` of an imported model. Its values are made for fine-tuning.
HPARAMS_SET = "transformer_hub"

_EMBEDDINGS = ["shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"]
# Old T5 checkpoints have this table, which was never read.
_UNUSED = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
_UNSUPPORTED_GENERATION = {
    "do_sample": False,
    "repetition_penalty": 1.0,
    "encoder_no_repeat_ngram_size": 0,
}
_MAX_UNUSED_ROWS = 256  # Embeddings are padded to a round size.

_log = logging.getLogger(__name__)


def read(source: str, options: Options) -> Pretrained:
    """Reads a model from a local folder, or by its name on the hub."""
    t2t_only = "checkpoint_path hparams_set model problem data_dir vocab_file target_space_id"
    options.refuse(t2t_only.split(), "a model from the hub")
    files = HubFiles(source)
    config = files.json("config.json")
    if config.get("model_type") not in FAMILIES:
        kind = ", ".join(config.get("architectures") or []) or "no named architecture"
        raise UserError(
            f"{source} is of the type {config.get('model_type')} ({kind}), which cannot be "
            f"imported. These can: {', '.join(FAMILIES)}."
        )
    try:
        return _read(files, config, FAMILIES[config["model_type"]], options)
    except KeyError as error:
        if isinstance(error, UserError):
            raise
        raise UserError(f"The files of {source} lack the entry {error}. Copy them again.") from None


def _read(files: HubFiles, config: Json, family: Family, options: Options) -> Pretrained:
    generation = config | files.json("generation_config.json", is_required=False)
    values = family.hparams(config)
    # The hub's id for each of ours: padding, EOS, and the rest in their order.
    first = [config["pad_token_id"], config["eos_token_id"]]
    order = first + [number for number in range(config["vocab_size"]) if number not in first]
    problem = _problem(files, generation, order, options)
    weights = _weights(files, config, family, order)
    values |= {
        "shared_embedding_and_softmax_weights": "shared/softmax/table" not in weights,
        "softmax_bias": "shared/bias" in weights,
        "decoder_start_id": order.index(generation["decoder_start_token_id"]),
        **_decoding_defaults(generation, forced=len(forced_ids(problem))),
    }
    hparams = registry.hparams(HPARAMS_SET).override_from_dict(values)
    settings = imported_settings("transformer", HPARAMS_SET, hparams, problem="")
    return Pretrained(Path(files.source), settings, problem, weights)


def _problem(files: HubFiles, config: Json, order: list[int], options: Options) -> ProblemHParams:
    tokenizer = hub_tokenizers.read(files)
    rows, count = len(order), max(tokenizer.ids.values()) + 1
    # BART's `<mask>` may lie beyond a table that was saved without it.
    if not rows - _MAX_UNUSED_ROWS <= count <= rows + (tokenizer.ids.get("<mask>") == rows):
        raise UserError(
            f"{files.path(tokenizer.file)} has {count:,} ids, and the model {rows:,}. Use the "
            "tokenizer that it was trained with."
        )
    encoders = {f: PieceEncoder(tokenizer.content(f, order)) for f in ("inputs", "targets")}
    if config["model_type"] == "bart":
        encoders["inputs"].start = encoders["targets"].start = "<s>"
    elif (forced := config.get("forced_bos_token_id")) is not None:
        encoders["targets"].start = encoders["targets"].decode_list([order.index(forced)])[0]
    languages = list(encoders["inputs"].languages)
    has_target = options.target_language or encoders["targets"].start
    if config["model_type"] == "m2m_100" and not (options.source_language and has_target):
        raise UserError(
            f"{files.source} is multilingual. Give --source_language and --target_language, such "
            f"as {' or '.join(languages[:2])}; the decoder can choose others later."
        )
    for encoder in encoders.values():  # `apply_options` puts the chosen languages in their place.
        encoder.start = encoder.start or next(iter(encoder.languages.values()), None)
    modality = dict.fromkeys(encoders, ModalityType.SYMBOL)
    return ProblemHParams(modality, dict.fromkeys(encoders, rows), encoders)


def _weights(files: HubFiles, config: Json, family: Family, order: list[int]) -> LazyArrays:
    stored = {name.removeprefix("model."): read for name, read in files.weights().items()}
    stored.pop(_UNUSED, None)
    tables = [stored.pop(name) for name in _EMBEDDINGS if name in stored]
    output, bias = stored.pop("lm_head.weight", None), stored.pop("final_logits_bias", None)
    embedding = tables[0] if tables else output
    if embedding is None or not all(np.array_equal(embedding(), read()) for read in tables[1:]):
        raise UserError(
            f"{files.source} has separate encoder and decoder embeddings, which is not supported."
        )

    def reorder_rows(read: Callable[[], np.ndarray]) -> np.ndarray:
        rows = read()
        if len(rows) != len(order):
            raise UserError(
                f"{files.path('config.json')} says vocab_size={len(order)}, and the weights have "
                f"{len(rows)} rows. Use the files of one model."
            )
        return rows[order]

    by_id = {"shared/embedding/table": embedding}
    if output and not np.array_equal(output(), embedding()):
        by_id["shared/softmax/table"] = output
    if bias and bias().any():
        by_id["shared/bias"] = lambda: bias()[0]
    weights = {family.our_name(name): read for name, read in stored.items()}
    weights |= {n: functools.partial(_transpose, r) for n, r in weights.items() if "/kernel" in n}
    weights |= family.positions(config, weights)
    return weights | {name: functools.partial(reorder_rows, read) for name, read in by_id.items()}


def _transpose(read: Callable[[], np.ndarray]) -> np.ndarray:
    return read().T


def _decoding_defaults(generation: Json, forced: int) -> Json:
    """Converts the generation config, whose lengths include the start token and forced ids."""
    for name, default in _UNSUPPORTED_GENERATION.items():
        if generation.get(name) not in (None, default):
            _log.warning("The decoder will not follow the model's %s=%s.", name, generation[name])
    if not generation.get("num_beams"):
        return {}
    alpha = generation.get("length_penalty")
    return {
        "decode_beam_size": generation["num_beams"],
        "decode_beam_rule": "hub_early" if generation.get("early_stopping") is True else "hub",
        "decode_alpha": 1.0 if alpha is None else alpha,
        "decode_min_length": max((generation.get("min_length") or 0) - forced, 0),
        "decode_max_length": max((generation.get("max_length") or 0) - 1 - forced, 0),
        "decode_no_repeat_ngram_size": generation.get("no_repeat_ngram_size") or 0,
    }
