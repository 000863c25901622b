"""The decoder-only Transformer."""

import dataclasses

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ProblemHParams
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.layers.capabilities import graph_safe
from t2t_lite.models.basic_hparams import override
from t2t_lite.models.transformer import Transformer
from t2t_lite.models.transformer_hparams import transformer_base_v1


@registry.register_model
@graph_safe
class AttentionLm(Transformer):
    """A decoder-only language model. With `prepend_mode`, any inputs become its prompt."""

    abilities = dataclasses.replace(Transformer.abilities, writes=("text",))
    _may_encode = False

    def __init__(self, hparams: HParams, problem_hparams: ProblemHParams) -> None:
        super().__init__(hparams, problem_hparams)
        if problem_hparams.has_inputs and not self.prepends_inputs:
            name = registry.default_name(type(self).__name__)
            raise UserError(
                f"{name} has no encoder, and would ignore the inputs. Use "
                f"--model={name.replace('attention_lm', 'transformer')}, or set "
                "prepend_mode=prepend_inputs_masked_attention."
            )


@registry.register_hparams
def attention_lm_base() -> HParams:
    """T2T's decoder-only model: six layers of width 1,024."""
    return override(
        transformer_base_v1(),
        hidden_size=1024,
        filter_size=4096,
        batch_size=8192,
        dropout=0.0,
        label_smoothing=0.0,
        learning_rate_warmup_steps=2000,
        shared_embedding_and_softmax_weights=False,
        moe_num_experts=64,
        moe_loss_coef=0.01,
    )
