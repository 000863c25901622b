"""`T2TModel`: bottom, body, top and loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams, forced_ids, predicts_per_step
from t2t_lite.decoding.beam import BeamSearch, HubBeamSearch
from t2t_lite.decoding.constraints import Constraints
from t2t_lite.decoding.greedy import Draws, GreedySearch, Sampling
from t2t_lite.decoding.search import State, Strategy, search
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.hparam_specs import BEAM_RULES
from t2t_lite.hparams import HParams
from t2t_lite.layers import side_outputs
from t2t_lite.layers.base import Layer
from t2t_lite.layers.convolution import zeroed
from t2t_lite.modalities.choice import modalities
from t2t_lite.modalities.modality import Features
from t2t_lite.models import prepend
from t2t_lite.models.abilities import Abilities
from t2t_lite.pipeline import packing
from t2t_lite.special_tokens import EOS_ID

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
    #: What the body takes and gives.
    abilities = Abilities()
    #: The set that the trainer starts from when none is named.
    usual_hparams_set = "transformer_lite"

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__("model")
        self.autocast = False  # Samples and numbers stay float32 until a modality has read them.
        self.hparams = hparams
        self.problem_hparams = problem_hparams
        made = modalities(hparams, problem_hparams, self.abilities.modalities)
        self.input_modality, self.target_modality = made
        self._prepends = hparams.prepend_mode != "none" and problem_hparams.has_inputs
        sides = {
            (f.has_eos, f.vocab_size)
            for f in map(problem_hparams.feature, problem_hparams.modality)
        }
        if self._prepends and sides != {(True, problem_hparams.vocab_size["targets"])}:
            raise UserError("prepend_mode needs one vocabulary for both sides. Set it to none.")
        self._consistency = hparams.consistency
        if self._consistency and problem_hparams.feature("targets").step_shape:
            raise UserError("consistency is for ids and classes, not for numbers. Set it to 0.")
        found = {f: m for f, m in zip(("inputs", "targets"), made, strict=True) if m is not None}
        name = registry.default_name(type(self).__name__)
        self.abilities._check(name, hparams, problem_hparams, found)

    @property
    def _reads_one_image(self) -> bool:
        """Whether the inputs are a grid with no padding."""
        modality = self.input_modality
        if modality is None or modality.keeps_length:
            return False
        return len(modality.feature.step_shape) == 3  # Of a user's own type too.

    def _check_lengths(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        """Refuses data by the lengths of its examples."""
        if predicts_per_step(self.problem_hparams) and (inputs != targets).any():
            raise UserError(
                f"{np.count_nonzero(inputs != targets):,} examples have another number of steps "
                "in their targets than in their inputs. Give one step of numbers for each."
            )

    def body(self, features: Features) -> tf.Tensor | tuple[tf.Tensor, Any]:
        """The model proper. Layers that it calls know by themselves whether it is training.

        Args:
            features: `inputs` (unless the problem has none) and `targets`, as vectors
                `[batch, length, hidden_size]`; and `inputs_mask` and `targets_mask`, boolean
                `[batch, length]`. The targets are shifted right already. Of an image,
                `inputs_grid` has the height and the width.

        Returns:
            `[batch, target length, hidden_size]`, where position t may depend on `targets` up to t;
            for classes and numbers, the inputs' shape will do. Or a pair of that and an extra loss,
            or a dict of them. A loss named `training` takes the place of the usual one.
        """
        raise NotImplementedError

    def bottom(self, features: Features) -> dict[str, Any]:
        """From a batch to what `body` takes. A mask among the features replaces the usual one."""
        result = {name: x for name, x in features.items() if name.endswith(packing.SUFFIXES)}
        if self.input_modality is not None:
            mask = self._mask("inputs", features)
            result |= self._laid_out(*self.input_modality.masked_bottom(features["inputs"], mask))
        if "targets" in features:
            x = self.target_modality._targets_bottom(features["targets"])
            if "targets_position" in features:  # Each packed example starts as the first does.
                x = tf.where((features["targets_position"] > 0)[:, :, None], x, x[:, :1])
            result |= {"targets": x, "targets_mask": self._mask("targets", features)}
        return result

    def _mask(self, name: str, features: Features) -> tf.Tensor:
        if f"{name}_mask" in features:
            return features[f"{name}_mask"]
        modality: Any = self.input_modality if name == "inputs" else self.target_modality
        return modality.mask(features[name])

    def _laid_out(self, x: tf.Tensor, mask: tf.Tensor | None) -> dict[str, Any]:
        """The inputs as a grid or as a sequence, whichever the body takes."""
        if mask is not None:
            if self.abilities.takes_grids:
                x, mask = x[:, :, None], mask[:, :, None]
            return {"inputs": x, "inputs_mask": mask}
        if not self._reads_one_image:
            raise UserError(
                f"{type(self.input_modality).__name__} gives a grid. Its class must set "
                "keeps_length = False, and its data have a height, a width and channels."
            )
        _, height, width, depth = x.shape
        if not self.abilities.takes_grids:
            x = tf.reshape(x, [-1, height * width, depth])
        mask = tf.ones(tf.shape(x)[:-1], tf.bool)
        return {"inputs": x, "inputs_mask": mask, "inputs_grid": (height, width)}

    def top(self, body_output: tf.Tensor, features: Features) -> tf.Tensor:
        """From the body's output to logits `[batch, length, vocabulary]`."""
        logits = self.target_modality.top(body_output, features)
        if predicts_per_step(self.problem_hparams):
            return zeroed(logits, features["targets_mask"])
        return logits

    def loss(self, logits: tf.Tensor, targets: tf.Tensor, smoothing: float) -> tuple[Any, Any]:
        """The summed loss and the number of targets."""
        return self.target_modality.loss(logits, targets, smoothing)

    def call(
        self, features: Features, training: bool = False, logits_for: str = "all"
    ) -> tuple[tf.Tensor | None, Losses]:
        """Runs the model on `inputs` and `targets`, each `[batch, length, ...]`.

        Args:
            features: The batch.
            training: Turns on dropout and label smoothing.
            logits_for: `all` positions; the `last` alone, with no loss; or `none`, as for an
                update. Only that takes the modality's shortcut to the loss, and `consistency`.

        Returns:
            The logits, and the losses to be summed. `training` among them is the mean per target.
        """
        if logits_for not in ("all", "last", "none"):
            raise ValueError(f"logits_for must be all, last or none, not {logits_for!r}.")
        consistency = self._consistency if training and logits_for == "none" else 0.0
        if consistency:
            features = {name: tf.concat([x, x], 0) for name, x in features.items()}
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
        if "training" in losses:
            if consistency:
                apart = self.target_modality._divergence(self.top(output, embedded), targets)
                terms = tf.maximum(self._count_targets(features)[1], 1)
                losses["training"] += consistency * apart / terms
            return None if logits_for == "none" else self.top(output, embedded), losses
        smoothing = self.hparams.label_smoothing if training else 0.0
        logits, summed = None, None
        is_standard = (type(self).top, type(self).loss) == (T2TModel.top, T2TModel.loss)
        if logits_for == "none" and is_standard:
            summed = self.target_modality._fused_loss(output, targets, smoothing, consistency)
        if summed is None:
            logits = self.top(output, embedded)
            total, count = self.loss(logits, targets, smoothing)
            if consistency:
                total += consistency * self.target_modality._divergence(logits, targets)
        else:
            total, count = summed
        if self.target_modality.feature.step_shape:  # Numbers do not show their padding.
            count = self._count_targets(features)[0]
        losses["training"] = total / tf.maximum(count, 1) * self.problem_hparams.loss_multiplier
        return None if logits_for == "none" else logits, losses

    def start_decoding(self, features: Features) -> State:
        """The state before the first step. `features` has the `inputs`, or else `targets`."""
        batch = tf.shape(next(iter(features.values())))[0]
        shared = {name: x for name, x in features.items() if name.startswith("inputs")}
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
        draws: Draws | None = None,
    ) -> dict[str, tf.Tensor]:
        """Searches for the best outputs. Each row's result is the same in any batch.

        Args:
            features: The `inputs`; or for a language model `targets`, the prompts, without
                EOS. With `sampling_method=random`, `keys` `[batch, 2]` may seed each row.
                `prefixes` `[batch, length]`, padded with -1, are ids that the outputs follow.
            decode_length: By how many ids a row's output may be longer than its input.
            beam_size: The width of the search. 1 is greedy, or samples as `sample` does.
            top_beams: How many outputs to return for each row.
            alpha: The length penalty of a beam search.
            beam_rule, min_length, max_length, no_repeat_ngram_size: As in `DecodeSettings`.
            draws: How to sample, in place of what the hparams say.

        Returns:
            `outputs`, ids `[batch, length]` with 0 after EOS, and `scores` `[batch]`. With
            `top_beams` above 1, both have a second axis for the beams, best first. Numbers are
            `[batch, length, size]`, as their encoder has scaled them.
        """
        if not 1 <= top_beams <= beam_size:
            raise ValueError(f"top_beams must be from 1 to beam_size, not {top_beams}.")
        if beam_rule not in BEAM_RULES:
            raise UnknownNameError("beam_rule", beam_rule, BEAM_RULES)
        source = self.problem_hparams.source
        given = tf.cast(features[source], self.problem_hparams.feature(source).dtype)
        sources = {source: given, **{n: x for n, x in features.items() if n == "inputs_mask"}}
        if not self.problem_hparams.is_autoregressive:
            ids, scores = self._predict(sources, top_beams)
        else:
            batch = tf.shape(given)[0]
            limits = tf.fill([batch], decode_length)
            if fixed := self.target_modality.feature.length:
                limits, max_length = tf.fill([batch], fixed), 0
            elif self.input_modality is not None:
                limits += tf.math.count_nonzero(self._mask("inputs", sources), 1, dtype=tf.int32)
            strategy: Strategy = BeamSearch(beam_size, alpha, stop_early=top_beams == 1)
            if beam_size == 1:
                strategy = self._single_path(draws, features.get("keys"), batch)
            elif beam_rule != "t2t":
                forced = len(forced_ids(self.problem_hparams))
                strategy = HubBeamSearch(beam_size, alpha, beam_rule == "hub_early", forced)
            # Other systems' models never learnt to avoid id 0, which may be their start.
            is_foreign = self.hparams.decoder_start_id >= 0
            ids, scores = search(
                strategy,
                self.decode_step,
                self.start_decoding(sources),
                tf.clip_by_value(limits, 1, max_length or tf.int32.max),
                _one_after_another(self._prefixes(given), features.get("prefixes")),
                tf.fill([batch], self.target_modality.start_id),
                Constraints(min_length, no_repeat_ngram_size, bans_padding=is_foreign),
            )
            ids = ids[:, :, : _used_length(ids)]
        best = 0 if top_beams == 1 else slice(top_beams)
        return {"outputs": ids[:, best], "scores": scores[:, best]}

    def eval_autoregressive(self, features: Features) -> tuple[tf.Tensor, Losses]:
        """As `call`, but each position follows the model's own likeliest ids, not the targets."""
        if not self.problem_hparams.is_autoregressive:
            return self(features)
        targets = features["targets"]
        length = tf.shape(targets)[1]
        sources = {name: x for name, x in features.items() if name.startswith("inputs")}
        sources = sources or {"targets": tf.zeros_like(targets[:, :1])}  # An empty prompt.
        own = self.infer(sources, length, draws=self._greedily)["outputs"]
        if forced := forced_ids(self.problem_hparams):
            own = tf.concat([targets[:, : len(forced)], own], 1)
        own = tf.pad(own, [[0, 0], [0, length]], constant_values=EOS_ID)[:, :length]
        mask = self._mask("targets", features)
        own = tf.where(mask, tf.maximum(own, EOS_ID), 0)  # Once it has ended, it reads EOS.
        logits, _ = self({**features, "targets": own})
        total, count = self.loss(logits, targets, 0.0)
        mean = total / tf.maximum(count, 1)
        return logits, {"training": mean * self.problem_hparams.loss_multiplier}

    def sample(self, features: Features) -> tuple[tf.Tensor, tf.Tensor, Losses]:
        """One id for each position of the given targets, by `sampling_method` and `sampling_temp`.

        Returns:
            The ids `[batch, length]`, and the logits and losses of `call`.
        """
        logits, losses = self(features)
        if not self._is_sampling:
            return tf.argmax(logits, -1, tf.int32), logits, losses
        rows = tf.reshape(logits, [-1, logits.shape[-1]]) / self.hparams.sampling_temp
        ids = tf.random.categorical(rows, 1, tf.int32)
        return tf.reshape(ids, tf.shape(logits)[:-1]), logits, losses

    @property
    def _is_sampling(self) -> bool:
        """Whether a search of width 1 draws its ids at random."""
        return self.hparams.sampling_method == "random" and self.hparams.sampling_temp > 0

    @property
    def _greedily(self) -> Draws | None:
        """The `draws` that take the likeliest id, whatever the hparams say."""
        return Draws(top_k=1) if self._is_sampling else None

    def _count_targets(self, features: Features) -> tuple[tf.Tensor, tf.Tensor]:
        """How many targets a batch has, and over how many terms its training loss is a mean."""
        targets = tf.reduce_sum(tf.cast(self._mask("targets", features), tf.float32))
        inputs = (
            tf.math.count_nonzero(features["inputs"], dtype=tf.float32) if self._prepends else 0
        )
        return targets, targets + inputs

    def _trained_mask(self, features: Features) -> tf.Tensor:
        """Where those terms are among the logits of training."""
        if self._prepends:
            return prepend.joined(features["inputs"], features["targets"])[0] > 0
        return self._mask("targets", features)

    def _prefixes(self, given: tf.Tensor) -> tf.Tensor | None:
        """What a search must force before it writes, padded with -1."""
        if self.input_modality is None:
            return tf.where(given > 0, given, -1)
        if self._prepends:
            return prepend.prefixes(given)
        forced = forced_ids(self.problem_hparams)
        return tf.repeat([forced], tf.shape(given)[0], axis=0) if forced else None

    def _single_path(self, draws: Draws | None, keys: Any, batch: tf.Tensor) -> Strategy:
        if draws is None and not self._is_sampling:
            return GreedySearch()
        if keys is None:
            keys = tf.random.uniform([batch, 2], maxval=2**31 - 1, dtype=tf.int32)
        return Sampling(draws or Draws(self.hparams.sampling_temp), keys)

    def _predict(self, sources: Features, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Classes and numbers take one pass, in which the body sees no target."""
        feature = self.target_modality.feature
        mask = self._mask("inputs", sources)[:, : feature.length]
        blank = tf.zeros([*tf.unstack(tf.shape(mask)), *feature.step_shape], feature.dtype)
        logits, _ = self({**sources, "targets": blank, "targets_mask": mask})
        return self.target_modality.predict(logits, count)


def _output_and_losses(result: Any) -> tuple[tf.Tensor, Losses]:
    if not isinstance(result, tuple):
        return result, {}
    output, extra = result
    losses = extra if isinstance(extra, Mapping) else {"extra": extra}
    return output, {name: tf.cast(loss, tf.float32) for name, loss in losses.items()}


def _one_after_another(first: tf.Tensor | None, second: tf.Tensor | None) -> tf.Tensor | None:
    """Two prefixes for each row as one, with all padding at its end."""
    if first is None or second is None:
        return second if first is None else first
    both = tf.concat([first, second], 1)
    return tf.gather(both, tf.argsort(tf.cast(both < 0, tf.int32), stable=True), batch_dims=1)


def _used_length(ids: tf.Tensor) -> tf.Tensor:
    """How many columns of `[batch, beams, length]` any hypothesis has written to."""
    is_used = tf.reduce_any(ids >= EOS_ID, axis=[0, 1])
    return tf.reduce_max(tf.where(is_used, tf.range(tf.size(is_used)) + 1, 1))
