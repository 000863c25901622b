"""A dense Transformer as a folder of CTranslate2's, with our settings and vocabularies added."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from t2t_lite import extras
from t2t_lite.data_generators.problem_hparams import ProblemHParams, forced_ids
from t2t_lite.errors import UserError
from t2t_lite.exporters import checking
from t2t_lite.hparams import HParams
from t2t_lite.importers.pretrained import Pretrained
from t2t_lite.inference.codec import Codec
from t2t_lite.inference.engines.ctranslate2_engine import POSITIONS, CTranslate2Engine
from t2t_lite.inference.engines.tensorflow_engine import TensorFlowEngine
from t2t_lite.inference.settings import DecodeSettings
from t2t_lite.layers.positions import ROTARY_BASE
from t2t_lite.modalities.symbol import SymbolModality
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.special_tokens import EOS_ID, PAD_ID
from t2t_lite.store.model_dir import ModelDir

__all__: list[str] = []

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "gelu_tanh": "GELUTanh", "silu": "SWISH"}
_NORM_FIRST, _NORM_LAST = ("n", "a"), ("", "an")


def _library() -> Any:
    return extras.imported("ctranslate2.specs", "ctranslate2", "This format")


def check_expressible(found: Pretrained) -> None:
    _library()
    if obstacle := _obstacle(found.settings.model, found.hparams, found.problem):
        raise _inexpressible(obstacle)


def _inexpressible(obstacle: str) -> UserError:
    return UserError(f"CTranslate2 cannot express {obstacle}. Use --format=saved_model.")


def _obstacle(model: str, hparams: HParams, problem: ProblemHParams) -> str | None:
    if model != "transformer":
        return f"the model {model}"
    if not problem.has_inputs:
        return "a language model as a translator"
    for feature in map(problem.feature, problem.modality):
        if not feature.has_eos:
            return f"data of the kind {feature.kind}"
    keys, values = hparams.attention_key_channels, hparams.attention_value_channels
    culprits = {
        ("prepend_mode",): hparams.prepend_mode != "none",
        ("norm_type",): hparams.norm_type not in ("layer", "rms"),
        ("layer_preprocess_sequence", "layer_postprocess_sequence"): (
            _order(hparams) not in (_NORM_FIRST, _NORM_LAST)
        ),
        ("attention_key_channels", "attention_value_channels"): (
            (keys or hparams.hidden_size) != (values or hparams.hidden_size)
        ),
        ("pos", "self_attention_type", "layer_postprocess_sequence"): (
            _has_two_kinds_of_position(hparams) and _order(hparams) == _NORM_LAST
        ),
    }
    names = next((names for names, is_guilty in culprits.items() if is_guilty), ())
    return " with ".join(f"{name}={hparams.get(name)}" for name in names) or None


def _order(hparams: HParams) -> tuple[str, ...]:
    sequences = hparams.layer_preprocess_sequence, hparams.layer_postprocess_sequence
    return tuple(letters.replace("none", "").replace("d", "") for letters in sequences)


def _has_two_kinds_of_position(hparams: HParams) -> bool:
    return hparams.pos in ("timing", "emb") and hparams.self_attention_type != "dot_product"


def write(model: T2TModel, found: Pretrained, quantization: str, folder: Path) -> None:
    for modality in (model.input_modality, model.target_modality):
        if type(modality) is not SymbolModality:
            raise _inexpressible(f"the modality {type(modality).__name__}")
    spec = _Translation(model).spec()
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
    found.write_settings(ModelDir(folder))


class _Translation:
    """Fills in CTranslate2's description of a Transformer. Its matrices are ours, transposed."""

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
        """The pieces. One whose spelling is taken gets its id added, as each must have its own."""
        problem, tokens = self._model.problem_hparams, dict[str, None]()
        ids = range(problem.vocab_size[feature])
        for i, token in enumerate(Codec(problem, self._hparams).pieces(feature, ids)):
            tokens[f"{token} #{i}" if token in tokens else token] = None
        return list(tokens)

    def _input_table(self) -> np.ndarray:
        model = self._model
        table = model.input_modality.embedding.table.numpy()
        if model.target_space is None:
            return table
        space = model.target_space.table.numpy()[model.problem_hparams.target_space_id]
        return table + space / model.input_modality._scale

    def _fill_targets(self, decoder: Any, modality: Any) -> None:
        decoder.embeddings.weight = modality.embedding.table.numpy().copy()
        if self._hparams.decoder_start_id < 0:
            # Its own `start_from_zero_embedding` leaves the other ids unscaled when it scores.
            decoder.embeddings.weight[PAD_ID] = 0
        decoder.projection.weight = modality.softmax.table.numpy()
        if modality.bias is not None:
            decoder.projection.bias = modality.bias.numpy()
        if self._hparams.softmax_scaled:
            decoder.scale_outputs = modality._output_scale

    def _stack(self, cls: Any, stack: Any, **options: Any) -> Any:
        hparams = self._hparams
        # It adds no positions if its first layer has relative ones. So that layer does nothing.
        idle = [stack.layers[0]] * _has_two_kinds_of_position(hparams)
        spec = cls(
            len(idle) + len(stack.layers),
            hparams.num_heads,
            pre_norm=_order(hparams) == _NORM_FIRST,
            activation=self._specs.Activation[_ACTIVATIONS[hparams.ffn_activation]],
            layernorm_embedding=hparams.embedding_norm,
            ffn_glu=hparams.ffn_gated,
            rms_norm=self._is_rms,
            **options,
        )
        spec.scale_embeddings = hparams.multiply_embedding_mode == "sqrt_depth"
        if idle or hparams.self_attention_type == "dot_product":
            nothing = tf.zeros([1, POSITIONS, hparams.hidden_size])
            spec.position_encodings.encodings = stack.positions.added(nothing)[0].numpy()
        for name, processing in {
            "layernorm_embedding": stack.first,
            "layer_norm": stack.final,
        }.items():
            if processing.norm is not None:
                _fill_norm(getattr(spec, name), processing.norm)
        for i, (theirs, ours) in enumerate(zip(spec.layer, [*idle, *stack.layers], strict=True)):
            self._fill_layer(theirs, ours, is_idle=i < len(idle))
        return spec

    def _fill_layer(self, spec: Any, layer: Any, is_idle: bool) -> None:
        spec.self_attention = self._attention(layer.self_attention, True, is_idle)
        if layer.encoder_attention is not None:
            spec.attention = self._attention(layer.encoder_attention, False, is_idle)
        network, narrow = layer.feed_forward.inner, int(is_idle)
        _fill_norm(spec.ffn.layer_norm, _norm_of(layer.feed_forward))
        _fill_linear(spec.ffn.linear_0, [network.widen], outputs=narrow)
        _fill_linear(spec.ffn.linear_1, [network.narrow], inputs=narrow)
        if network.linear is not None:
            _fill_linear(spec.ffn.linear_0_noact, [network.linear], outputs=narrow)

    def _attention(self, sublayer: Any, is_own: bool, is_idle: bool) -> Any:
        heads = sublayer.inner
        kind = self._hparams.self_attention_type if is_own and not is_idle else ""
        spec = self._specs.attention_spec.MultiHeadAttentionSpec(
            self_attention=is_own,
            rms_norm=self._is_rms,
            head_dim=1 if is_idle else heads.key_width,
            relative_position=kind == "dot_product_relative",
            relative_attention_bias=kind == "dot_product_bucketed",
            rotary_dim=heads.key_width if kind == "dot_product_rotary" else None,
            rotary_interleave=False,
            rotary_base=ROTARY_BASE,
        )
        spec.queries_scale = heads._scale
        _fill_norm(spec.layer_norm, _norm_of(sublayer))
        parts, narrow = [heads.query, heads.key, heads.value], heads.heads * is_idle
        for linear, group in zip(
            spec.linear, [parts] if is_own else [parts[:1], parts[1:]], strict=False
        ):
            _fill_linear(linear, group, outputs=narrow)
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
    """Several layers side by side. Given `inputs` or `outputs`, it is zeros with so many."""
    if inputs or outputs:
        rows, columns = layers[0].kernel.shape
        spec.weight = np.zeros([(outputs or columns) * len(layers), inputs or rows], np.float32)
        return
    spec.weight = np.concatenate([layer.kernel.numpy().T for layer in layers])
    if layers[0].bias is not None:
        spec.bias = np.concatenate([layer.bias.numpy() for layer in layers])


def compare(model: T2TModel, folder: Path, samples: checking.Samples) -> checking.Agreement:
    """Both decode greedily. Both then score the model's outputs, so that a tie does no harm."""
    problem, hparams = model.problem_hparams, model.hparams
    settings = ModelDir(folder).read_settings()
    written = Pretrained(ModelDir(folder).export_path, settings, problem, {}, is_export=True)
    engines: list[Any] = [TensorFlowEngine(model), CTranslate2Engine(written)]
    greedy, codec = DecodeSettings(beam_size=1, temperature=0), Codec(problem, hparams)
    ours, theirs = (engine.search(samples, greedy, codec.extra_length) for engine in engines)
    targets = ([*forced_ids(problem), *best.ids, EOS_ID][: codec.target_limit] for best, *_ in ours)
    examples = [{"inputs": x, "targets": y} for x, y in zip(samples, targets, strict=True)]
    scores = [[judged.log_probs.mean() for judged in each.score(examples)] for each in engines]
    difference = float(np.ptp(scores, axis=0).max())
    return checking.agreement(ours, theirs)._replace(difference=difference)
