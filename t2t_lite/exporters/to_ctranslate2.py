"""Converts a dense Transformer to CTranslate2, and adds our settings and vocabularies."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2t_lite import extras
from t2t_lite.data_generators.problem_hparams import ProblemHParams, forced_ids
from t2t_lite.errors import UserError
from t2t_lite.exporters import verification
from t2t_lite.hparams import HParams
from t2t_lite.importers.pretrained import Pretrained
from t2t_lite.inference.codec import Codec
from t2t_lite.inference.engines.ctranslate2_engine import POSITIONS, CTranslate2Engine
from t2t_lite.inference.engines.tensorflow_engine import TensorFlowEngine
from t2t_lite.inference.predictor import Predictor
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.layers.positions import ROTARY_BASE
from t2t_lite.modalities.symbol import SymbolModality
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.special_tokens import EOS_ID, PAD_ID
from t2t_lite.store.model_dir import ModelDir

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_tanh": "GELUTanh", "silu": "SWISH"}
_PRE_NORM, _POST_NORM = ("n", "a"), ("", "an")


def _library() -> Any:
    return extras.require("ctranslate2.specs", "ctranslate2", "This format")


def check_supported(found: Pretrained) -> None:
    _library()
    if part := _unsupported_part(found.settings.model, found.hparams, found.problem):
        raise _unsupported_error(part)


def _unsupported_error(part: str) -> UserError:
    return UserError(f"CTranslate2 cannot express {part}. Use --format=saved_model.")


def _unsupported_part(model: str, hparams: HParams, problem: ProblemHParams) -> str | None:
    if model != "transformer":
        return f"the model {model}"
    if not problem.has_inputs:
        return "a language model as a translator"
    for feature in map(problem.feature, problem.modality):
        if not feature.has_eos:
            return f"data of the kind {feature.kind}"
    keys, values = hparams.attention_key_channels, hparams.attention_value_channels
    conflicts = {
        ("prepend_mode",): hparams.prepend_mode != "none",
        ("norm_type",): hparams.norm_type not in ("layer", "rms"),
        ("layer_preprocess_sequence", "layer_postprocess_sequence"): (
            _norm_order(hparams) not in (_PRE_NORM, _POST_NORM)
        ),
        ("attention_key_channels", "attention_value_channels"): (
            (keys or hparams.hidden_size) != (values or hparams.hidden_size)
        ),
        ("pos", "self_attention_type", "layer_postprocess_sequence"): (
            _has_absolute_and_relative_positions(hparams) and _norm_order(hparams) == _POST_NORM
        ),
    }
    names = next((names for names, applies in conflicts.items() if applies), ())
    return " with ".join(f"{name}={hparams.get(name)}" for name in names) or None


def _norm_order(hparams: HParams) -> tuple[str, ...]:
    sequences = hparams.layer_preprocess_sequence, hparams.layer_postprocess_sequence
    return tuple(letters.replace("none", "").replace("d", "") for letters in sequences)


def _has_absolute_and_relative_positions(hparams: HParams) -> bool:
    return hparams.pos in ("timing", "emb") and hparams.self_attention_type != "dot_product"


def write(model: T2TModel, found: Pretrained, quantization: str, folder: Path) -> None:
    for modality in (model.input_modality, model.target_modality):
        if type(modality) is not SymbolModality:
            raise _unsupported_error(f"the modality {type(modality).__name__}")
    spec = _SpecBuilder(model).spec()
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
    found.write_settings(ModelDir(folder))


class _SpecBuilder:
    """Fills in CTranslate2's spec of a Transformer. Its matrices are ours, transposed."""

    def __init__(self, model: Any) -> None:
        self._model, self._hparams, self._specs = model, model.hparams, _library()
        self._is_rms = self._hparams.norm_type == "rms"

    def spec(self) -> Any:
        model, specs = self._model, self._specs
        encoder = self._stack(specs.TransformerEncoderSpec, model.encoder)
        decoder = self._stack(specs.TransformerDecoderSpec, model.decoder, alignment_heads=0)
        encoder.embeddings[0].weight = self._input_table()
        self._fill_targets(decoder, model.target_modality)
        spec = specs.TransformerSpec(encoder, decoder)
        inputs, targets = self._tokens("inputs"), self._tokens("targets")
        spec.register_source_vocabulary(inputs)
        spec.register_target_vocabulary(targets)
        config = spec.config
        config.layer_norm_epsilon = self._hparams.norm_epsilon
        config.eos_token, config.unk_token = targets[EOS_ID], targets[PAD_ID]
        config.bos_token = config.decoder_start_token = targets[model.target_modality.start_id]
        return spec

    def _tokens(self, feature: str) -> list[str]:
        """The vocabulary. Tokens must be distinct, so a duplicate gets its id appended."""
        problem, tokens = self._model.problem_hparams, dict[str, None]()
        ids = range(problem.vocab_size[feature])
        for i, token in enumerate(Codec(problem, self._hparams).tokens(feature, ids)):
            tokens[f"{token} #{i}" if token in tokens else token] = None
        return list(tokens)

    def _input_table(self) -> np.ndarray:
        model = self._model
        table = model.input_modality.embedding.table.numpy()
        if model.target_space is None:
            return table
        space = model.target_space.table.numpy()[model.problem_hparams.target_space_id]
        return table + space / model.input_modality.embedding_multiplier

    def _fill_targets(self, decoder: Any, modality: Any) -> None:
        decoder.embeddings.weight = modality.embedding.table.numpy().copy()
        if self._hparams.decoder_start_id < 0:
            # Its own `start_from_zero_embedding` leaves the other ids unscaled when it scores.
            decoder.embeddings.weight[PAD_ID] = 0
        decoder.projection.weight = modality.softmax.table.numpy()
        if modality.bias is not None:
            decoder.projection.bias = modality.bias.numpy()
        if self._hparams.softmax_scaled:
            decoder.scale_outputs = modality.softmax_multiplier

    def _stack(self, cls: Any, stack: Any, **options: Any) -> Any:
        hparams = self._hparams
        # CTranslate2 drops absolute positions if its first layer has relative ones. A model with
        # both therefore gets an identity layer first.
        identity = [stack.layers[0]] * _has_absolute_and_relative_positions(hparams)
        spec = cls(
            len(identity) + len(stack.layers),
            hparams.num_heads,
            pre_norm=_norm_order(hparams) == _PRE_NORM,
            activation=self._specs.Activation[_ACTIVATIONS[hparams.ffn_activation]],
            layernorm_embedding=hparams.embedding_norm,
            ffn_glu=hparams.ffn_gated,
            rms_norm=self._is_rms,
            **options,
        )
        spec.scale_embeddings = hparams.multiply_embedding_mode == "sqrt_depth"
        if identity or hparams.self_attention_type == "dot_product":
            zeros = tf.zeros([1, POSITIONS, hparams.hidden_size])
            spec.position_encodings.encodings = stack.positions.add_to(zeros)[0].numpy()
        if stack.first.norm is not None:
            _fill_norm(spec.layernorm_embedding, stack.first.norm)
        if stack.final.norm is not None:
            _fill_norm(spec.layer_norm, stack.final.norm)
        for i, layer in enumerate([*identity, *stack.layers]):
            self._fill_layer(spec.layer[i], layer, is_identity=i < len(identity))
        return spec

    def _fill_layer(self, spec: Any, layer: Any, is_identity: bool) -> None:
        spec.self_attention = self._attention(layer.self_attention, True, is_identity)
        if layer.encoder_attention is not None:
            spec.attention = self._attention(layer.encoder_attention, False, is_identity)
        network, narrow = layer.feed_forward.inner, int(is_identity)
        _fill_norm(spec.ffn.layer_norm, _norm_of(layer.feed_forward))
        _fill_linear(spec.ffn.linear_0, [network.widen], outputs=narrow)
        _fill_linear(spec.ffn.linear_1, [network.narrow], inputs=narrow)
        if network.linear is not None:
            _fill_linear(spec.ffn.linear_0_noact, [network.linear], outputs=narrow)

    def _attention(self, sublayer: Any, is_self: bool, is_identity: bool) -> Any:
        heads = sublayer.inner
        kind = self._hparams.self_attention_type if is_self and not is_identity else ""
        spec = self._specs.attention_spec.MultiHeadAttentionSpec(
            self_attention=is_self,
            rms_norm=self._is_rms,
            head_dim=1 if is_identity else heads.key_width,
            relative_position=kind == "dot_product_relative",
            relative_attention_bias=kind == "dot_product_bucketed",
            rotary_dim=heads.key_width if kind == "dot_product_rotary" else None,
            rotary_interleave=False,
            rotary_base=ROTARY_BASE,
        )
        spec.queries_scale = heads.query_scale
        _fill_norm(spec.layer_norm, _norm_of(sublayer))
        parts, narrow = [heads.query, heads.key, heads.value], heads.heads * is_identity
        for i, fused in enumerate([parts] if is_self else [parts[:1], parts[1:]]):
            _fill_linear(spec.linear[i], fused, outputs=narrow)
        _fill_linear(spec.linear[-1], [heads.out], inputs=narrow)
        if kind == "dot_product_relative":
            spec.relative_position_keys = heads.product.keys.table.numpy()
            spec.relative_position_values = heads.product.values.table.numpy()
        if kind == "dot_product_bucketed":
            spec.relative_attention_bias = heads.product.biases.table.numpy()
            spec.relative_attention_max_distance = np.int32(self._hparams.max_relative_position)
        return spec


def _norm_of(sublayer: Any) -> Any:
    return sublayer.after.norm if sublayer.before.norm is None else sublayer.before.norm


def _fill_norm(spec: Any, norm: Any) -> None:
    spec.gamma = norm.scale.numpy()
    if hasattr(norm, "bias"):
        spec.beta = norm.bias.numpy()


def _fill_linear(spec: Any, layers: list, inputs: int = 0, outputs: int = 0) -> None:
    """Fuses dense layers. Given a number of `inputs` or `outputs`, the weight is all zeros."""
    if inputs or outputs:
        rows, columns = layers[0].kernel.shape
        spec.weight = np.zeros([(outputs or columns) * len(layers), inputs or rows], np.float32)
        return
    spec.weight = np.concatenate([layer.kernel.numpy().T for layer in layers])
    if layers[0].bias is not None:
        spec.bias = np.concatenate([layer.bias.numpy() for layer in layers])


def verify(model: T2TModel, folder: Path, samples: verification.Rows) -> verification.Agreement:
    """Both decode greedily. Both then score the model's outputs, so that a tie does no harm."""
    problem, predictor = model.problem_hparams, Predictor(TensorFlowEngine(model))
    engines = predictor.engine, CTranslate2Engine(folder, problem, model.hparams)
    greedy = predictor.resolve(DecodeSettings(beam_size=1, temperature=0))
    ours, theirs = (engine.search(samples, greedy) for engine in engines)
    limit = predictor.codec.target_limit
    targets = ([*forced_ids(problem), *best.ids, EOS_ID][:limit] for best, *_ in ours)
    examples = [{"inputs": x, "targets": y} for x, y in zip(samples, targets, strict=True)]
    scores = [[x.log_probs.mean() for x in engine.score(examples)] for engine in engines]
    difference = float(np.ptp(scores, axis=0).max())
    return verification.agreement(ours, theirs)._replace(difference=difference)
