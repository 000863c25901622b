"""`T2TModel`: bottom, body, top and loss."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.data_generators.text_encoder import EOS_ID
from t2t_lite.decoding.beam import BeamSearch, HubBeamSearch
from t2t_lite.decoding.constraints import Constraints
from t2t_lite.decoding.greedy import GreedySearch, Sampling
from t2t_lite.decoding.search import State, Strategy, search
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers import side_outputs
from t2t_lite.layers.base import Layer
from t2t_lite.modalities.modality import Features, Modality
from t2t_lite.models import prepend

__all__ = ["T2TModel"]

Losses = dict[str, tf.Tensor]


class T2TModel(Layer):
    """A body between two modalities.

    A subclass makes its Keras layers in `__init__` and writes `body`. That is enough to train and
    to decode, though decoding then runs the body over the whole output again for each id. A
    subclass that also writes `start_decoding` and `decode_step` decodes with a cache.

    Args:
        hparams: The model's settings, kept as `self.hparams`.
        problem_hparams: The problem's features, kept as `self.problem_hparams`.
    """

    #: Whether several devices should share out its `DistributedMixtureOfExperts`, not copy them.
    has_experts = False

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__("model")
        self.hparams = hparams
        self.problem_hparams = problem_hparams
        self.input_modality, self.target_modality = _modalities(hparams, problem_hparams)
        self._prepends = hparams.prepend_mode != "none" and problem_hparams.has_inputs
        if self._prepends and len(set(problem_hparams.vocab_size.values())) > 1:
            raise UserError("prepend_mode needs one vocabulary for both sides. Set it to none.")

    def body(self, features: Features) -> tf.Tensor | tuple[tf.Tensor, Any]:
        """The model proper. Layers that it calls know by themselves whether it is training.

        Args:
            features: `inputs` (unless the problem has none) and `targets`, as vectors
                `[batch, length, hidden_size]`; and `inputs_mask` and `targets_mask`, boolean
                `[batch, length]`. The targets are shifted right already.

        Returns:
            `[batch, target length, hidden_size]`, where position t may depend on `targets` up to t;
            for class labels, the inputs' length will do. Or a pair of that and an extra loss, or
            a dict of them. A loss named `training` takes the place of the usual one.
        """
        raise NotImplementedError

    def bottom(self, features: Features) -> dict[str, tf.Tensor]:
        """From ids to what `body` takes. A mask among the features replaces the usual one."""
        result = {}
        if self.input_modality is not None:
            result["inputs"] = self.input_modality.bottom(features["inputs"])
            result["inputs_mask"] = self.input_modality.mask(features["inputs"])
        if "targets" in features:
            result["targets"] = self.target_modality.targets_bottom(features["targets"])
            result["targets_mask"] = self.target_modality.mask(features["targets"])
        return result | {name: x for name, x in features.items() if name.endswith("_mask")}

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        """From the body's output to logits `[batch, length, vocabulary]`."""
        return self.target_modality.top(body_output, features)

    def loss(self, logits: tf.Tensor, targets: tf.Tensor, smoothing: float) -> tuple[Any, Any]:
        """The summed loss and the number of targets."""
        return self.target_modality.loss(logits, targets, smoothing)

    def call(
        self, features: Features, training: bool = False, logits_for: str = "all"
    ) -> tuple[tf.Tensor | None, Losses]:
        """Runs the model on `inputs` and `targets`, ids `[batch, length]`.

        Args:
            features: The batch.
            training: Turns on dropout and label smoothing.
            logits_for: `all` positions; the `last` alone, with no loss; or `none`, which lets the
                modality take its shortcut to the loss.

        Returns:
            The logits, and the losses to be summed. `training` among them is the mean per target.
        """
        places = None
        if self._prepends and logits_for != "last":  # A search has forced the inputs already.
            ids, mask, places = prepend.joined(features["inputs"], features["targets"])
            embedded = self.bottom({**features, "targets": ids, "targets_mask": mask})
        else:
            embedded = self.bottom(features)
        with side_outputs.collected() as side:
            output, losses = _output_and_losses(self.body(embedded))
        if side.loads:
            losses["experts"] = side.loss + side.summed_loss / self._count_targets(features)[1]
        targets = features["targets"]
        if places is not None and training:  # As in T2T, training predicts the inputs too.
            targets = ids
        elif places is not None:
            output = tf.gather(output, places, batch_dims=1)
        if logits_for == "last":
            return self.top(output[:, -1:], embedded), {}
        is_standard = (type(self).top, type(self).loss) == (T2TModel.top, T2TModel.loss)
        logits = None if logits_for == "none" and is_standard else self.top(output, embedded)
        if "training" not in losses:
            smoothing = self.hparams.label_smoothing if training else 0.0
            if logits is None:
                total, count = self.target_modality.top_and_loss(
                    output, embedded, targets, smoothing
                )
            else:
                total, count = self.loss(logits, targets, smoothing)
            losses["training"] = total / tf.maximum(count, 1) * self.problem_hparams.loss_multiplier
        return logits, losses

    def start_decoding(self, features: Features) -> State:
        """The state before the first step. `features` has the ids of `inputs`, or of `targets`."""
        batch = tf.shape(next(iter(features.values())))[0]
        shared = {"inputs": features["inputs"]} if self.input_modality is not None else {}
        return State(shared, tf.zeros([batch, 0], tf.int32))

    def decode_step(
        self, ids: tf.Tensor, position: tf.Tensor, state: State
    ) -> tuple[tf.Tensor, State]:
        """From the last ids `[batch, beams]` to the next logits `[batch, beams, vocabulary]`."""
        width = ids.shape[1]
        fed = tf.concat([state.beams, tf.reshape(ids, [-1, 1])], 1)
        features = {name: tf.repeat(x, width, axis=0) for name, x in state.shared.items()}
        # `bottom` shifts right again, and so never looks at the last target.
        features["targets"] = tf.roll(fed, -1, axis=1)
        features["targets_mask"] = tf.ones_like(fed, tf.bool)
        logits, _ = self(features, logits_for="last")
        return tf.reshape(logits, [-1, width, logits.shape[-1]]), State(state.shared, fed)

    def infer(
        self,
        features: Features,
        decode_length: int | tf.Tensor = 50,
        beam_size: int = 1,
        top_beams: int = 1,
        alpha: float | tf.Tensor = 0.0,
        *,
        beam_rule: str = "t2t",
        min_length: int = 0,
        max_length: int = 0,
        no_repeat_ngram_size: int = 0,
    ) -> dict[str, tf.Tensor]:
        """Searches for the best outputs. Each row's result is the same in any batch.

        Args:
            features: Ids of `inputs`; or for a language model of `targets`, the prompts, without
                EOS. With `sampling_method=random`, `keys` `[batch, 2]` may seed each row.
            decode_length: By how many ids a row's output may be longer than its input.
            beam_size: The width of the search. 1 is greedy, or samples as `sample` does.
            top_beams: How many outputs to return for each row.
            alpha: The length penalty of a beam search.
            beam_rule, min_length, max_length, no_repeat_ngram_size: As in `DecodeSettings`.

        Returns:
            `outputs`, ids `[batch, length]` with 0 after EOS, and `scores` `[batch]`. With
            `top_beams` above 1, both have a second axis for the beams, best first.
        """
        if not 1 <= top_beams <= beam_size:
            raise ValueError(f"top_beams must be from 1 to beam_size, not {top_beams}.")
        source = "inputs" if self.input_modality is not None else "targets"
        given = tf.cast(features[source], tf.int32)
        if self.problem_hparams.is_classification:
            ids, scores = self._classify(given, top_beams)
        else:
            batch = tf.shape(given)[0]
            limits = tf.fill([batch], decode_length)
            if self.input_modality is not None:
                limits += tf.reduce_sum(tf.cast(self.input_modality.mask(given), tf.int32), 1)
            strategy: Strategy = BeamSearch(beam_size, alpha, stop_early=top_beams == 1)
            if beam_size == 1:
                strategy = self._single_path(features.get("keys"), batch)
            elif beam_rule != "t2t":
                forced = len(self.problem_hparams.forced_ids)
                strategy = HubBeamSearch(beam_size, alpha, beam_rule == "hub_early", forced)
            # Other systems' models never learnt to avoid id 0, which may be their start.
            is_foreign = self.hparams.decoder_start_id >= 0
            ids, scores = search(
                strategy,
                self.decode_step,
                self.start_decoding({source: given}),
                tf.clip_by_value(limits, 1, max_length or tf.int32.max),
                self._prefixes(given),
                tf.fill([batch], self.target_modality.start_id),
                Constraints(min_length, no_repeat_ngram_size, bans_padding=is_foreign),
            )
            ids = ids[:, :, : _used_length(ids)]
        best = 0 if top_beams == 1 else slice(top_beams)
        return {"outputs": ids[:, best], "scores": scores[:, best]}

    def sample(self, features: Features) -> tuple[tf.Tensor, tf.Tensor, Losses]:
        """One id for each position of the given targets, by `sampling_method` and `sampling_temp`.

        Returns:
            The ids `[batch, length]`, and the logits and losses of `call`.
        """
        logits, losses = self(features)
        if not self.is_sampling:
            return tf.argmax(logits, -1, tf.int32), logits, losses
        rows = tf.reshape(logits, [-1, logits.shape[-1]]) / self.hparams.sampling_temp
        ids = tf.random.categorical(rows, 1, tf.int32)
        return tf.reshape(ids, tf.shape(logits)[:-1]), logits, losses

    @property
    def is_sampling(self) -> bool:
        """Whether a search of width 1 draws its ids at random."""
        return self.hparams.sampling_method == "random" and self.hparams.sampling_temp > 0

    def _count_targets(self, features: Features) -> tuple[tf.Tensor, tf.Tensor]:
        """How many targets a batch has, and over how many terms its training loss is a mean."""
        targets = tf.reduce_sum(tf.cast(self.target_modality.mask(features["targets"]), tf.float32))
        inputs = (
            tf.math.count_nonzero(features["inputs"], dtype=tf.float32) if self._prepends else 0
        )
        return targets, targets + inputs

    def _prefixes(self, given: tf.Tensor) -> tf.Tensor | None:
        """What a search must force before it writes, padded with -1."""
        if self.input_modality is None:
            return tf.where(given > 0, given, -1)
        if self._prepends:
            return prepend.prefixes(given)
        forced = self.problem_hparams.forced_ids
        return tf.repeat([forced], tf.shape(given)[0], axis=0) if forced else None

    def _single_path(self, keys: tf.Tensor | None, batch: tf.Tensor) -> Strategy:
        if not self.is_sampling:
            return GreedySearch()
        if keys is None:
            keys = tf.random.uniform([batch, 2], maxval=2**31 - 1, dtype=tf.int32)
        return Sampling(self.hparams.sampling_temp, keys)

    def _classify(self, inputs: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        logits, _ = self({"inputs": inputs, "targets": tf.zeros_like(inputs[:, :1])})
        scores, ids = tf.math.top_k(tf.nn.log_softmax(logits[:, 0]), min(count, logits.shape[-1]))
        return ids[:, :, None], scores


def _modalities(hparams: HParams, problem: ProblemHParams) -> tuple[Modality | None, Modality]:
    """The modalities of inputs and targets: one and the same where they share an embedding."""

    def make(feature: str, name: str, settings: HParams = hparams) -> Modality:
        cls = registry.MODALITIES[problem.modality[feature]]
        return cls(settings, problem.vocab_size[feature], feature == "targets", name)

    if not problem.has_inputs:
        return None, make("targets", "targets")
    kinds = {(problem.modality[f], problem.vocab_size[f]) for f in ("inputs", "targets")}
    if len(kinds) > 1:  # As in T2T, unlike vocabularies switch all sharing off.
        unshared = HParams(**hparams.values() | {"shared_embedding_and_softmax_weights": False})
        return make("inputs", "inputs"), make("targets", "targets", unshared)
    if hparams.shared_embedding_and_softmax_weights or hparams.shared_embedding:
        shared = make("targets", "shared")
        return shared, shared
    return make("inputs", "inputs"), make("targets", "targets")


def _output_and_losses(result: Any) -> tuple[tf.Tensor, Losses]:
    if not isinstance(result, tuple):
        return result, {}
    output, extra = result
    losses = extra if isinstance(extra, Mapping) else {"extra": extra}
    return output, {name: tf.cast(loss, tf.float32) for name, loss in losses.items()}


def _used_length(ids: tf.Tensor) -> tf.Tensor:
    """How many columns of `[batch, beams, length]` any hypothesis has written to."""
    is_used = tf.reduce_any(ids >= EOS_ID, axis=[0, 1])
    return tf.reduce_max(tf.where(is_used, tf.range(tf.size(is_used)) + 1, 1))
