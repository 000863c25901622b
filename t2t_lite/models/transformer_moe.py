"""The mixture-of-experts Transformer, with experts in place of feed-forward networks."""

import re

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers import experts
from t2t_lite.layers.base import Layer
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.layers.experts.mixtures import ExpertFeedForward
from t2t_lite.layers.experts.parallelism import expert_devices
from t2t_lite.layers.transformer import ACTIVATIONS
from t2t_lite.models.attention_lm import AttentionLm
from t2t_lite.models.transformer import Transformer
from t2t_lite.models.transformer_parts import TransformerParts


class _ExpertParts(TransformerParts):
    """Builds mixtures of experts from the `moe_*` hparams."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        self._wanted = set(re.findall(r"\w+", hparams.moe_layers or "all"))
        self._found: set[str] = set()

    def feed_forward(self, stack: str, number: int) -> Layer:
        names = {"all", stack, str(number), f"{stack}_{number}"}
        self._found |= names
        if not names & self._wanted:
            return super().feed_forward(stack, number)
        mixture = self._mixture()
        if width := self.hparams.moe_shared_size:
            mixture = experts.WithSharedExpert(mixture, lambda name: self._expert(name, [width]))
        return ExpertFeedForward(mixture)

    def check_layers(self) -> None:
        """Refuses `moe_layers` that name no layer. Call it after the stacks are built."""
        if not self._wanted or self._wanted - self._found:
            raise UserError(
                f"moe_layers={self.hparams.moe_layers} names a layer that this model lacks. Choose "
                f"among {', '.join(sorted(self._found))}."
            )

    def _mixture(self) -> Layer:
        hparams = self.hparams
        count, groups = hparams.moe_num_experts, hparams.moe_num_groups
        if not groups:
            gating = self._gating(count, "moe_k")
            if len(expert_devices()) > 1:
                return experts.DistributedMixtureOfExperts(gating, self._expert)
            return experts.LocalMixtureOfExperts(gating, self._expert)
        if count % groups:
            raise UserError(
                f"moe_num_groups={groups} does not divide moe_num_experts={count}. Change it."
            )
        return experts.DistributedMixtureOfExperts(
            self._gating(groups, "moe_group_k"),
            self._expert,
            lambda: self._gating(count // groups, "moe_k"),
        )

    def _gating(self, choices: int, k_name: str) -> experts.Gating:
        hparams, k = self.hparams, getattr(self.hparams, k_name)
        if k > choices:
            raise UserError(f"{k_name}={k} is more than the {choices} to choose from. Lower it.")
        if hparams.moe_gating == "noisy" and k == 1 < choices:
            raise UserError(
                f"With {k_name}=1 every noisy gate is 1, so the router cannot learn from the task. "
                "Raise it, or set moe_gating to switch or bias."
            )
        if hparams.moe_gating == "noisy":
            return experts.NoisyTopKGating(self.depth, choices, k, hparams.moe_loss_coef)
        if hparams.moe_gating == "bias":
            return experts.BiasBalancedGating(self.depth, choices, k, hparams.moe_loss_coef)
        if k != 1:
            raise UserError(f"moe_gating=switch makes one choice for each token. Add {k_name}=1.")
        return experts.SwitchGating(
            self.depth, choices, hparams.moe_loss_coef, hparams.moe_z_loss_coef
        )

    def _expert(self, name: str, widths: list[int] | None = None) -> Layer:
        hparams = self.hparams
        return experts.FeedForwardExpert(
            self.depth,
            widths or [int(width) for width in re.findall(r"\d+", hparams.moe_hidden_sizes)],
            activation=ACTIVATIONS[hparams.ffn_activation],
            use_bias=hparams.moe_bias,
            is_gated=hparams.ffn_gated,
            dropout=hparams.relu_dropout,
            initializer=self.initializer,
            name=name,
        )


@registry.register_model
@graph_safe
class TransformerMoe(Transformer):
    """The Transformer, with a mixture of experts in each of `moe_layers`."""

    has_experts = True
    _parts: _ExpertParts
    _parts_class = _ExpertParts

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        self._parts.check_layers()


@registry.register_model
@graph_safe
class AttentionLmMoe(AttentionLm, TransformerMoe):
    """The decoder-only variant of `transformer_moe`."""
