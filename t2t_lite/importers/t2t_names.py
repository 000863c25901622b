"""The one table from T2T's variable names to ours."""

import re
from typing import NamedTuple

#: Variables that are not part of the model: counters, statistics and the optimizer's slots.
NOT_A_WEIGHT = re.compile(r"(training|losses_avg|train_stats)/.*|global_step|beta[12]_power")
#: The fused projections of 2017.
FUSED = re.compile(r".*/(qkv|kv)_transform.*")

_WORDS = {
    "encdec_attention": "encoder_attention",
    "ffn": "feed_forward",
    "q": "query",
    "k": "key",
    "v": "value",
    "output_transform": "output",
    "conv1": "widen",
    "conv2": "narrow",
    "layer_prepostprocess": "before",
    "layer_postprocess": "after",
    "inputs": "encoder",
    "targets": "decoder",
}
_STACK = r"body/((?:en|de)coder)"
_SUBLAYER = rf"{_STACK}/(layer_\d+)/(self_attention|encdec_attention|ffn)"
_NORM = r"layer_norm/layer_norm_(scale|bias)"

# Each group of a pattern goes through `_WORDS`, and then fills the next {} of our name.
_BODY = {
    rf"{_SUBLAYER}/multihead_attention/(q|k|v|output_transform)/kernel": "{}/{}/{}/heads/{}/kernel",
    rf"{_SUBLAYER}/multihead_attention/dot_product_attention_relative/"
    r"relative_positions_(keys|values)/embeddings": "{}/{}/{}/heads/relative/{}/table",
    rf"{_SUBLAYER}/(conv1|conv2)/(kernel|bias)": "{}/{}/{}/network/{}/{}",
    rf"{_SUBLAYER}/(layer_prepostprocess|layer_postprocess)/{_NORM}": "{}/{}/{}/{}/norm/{}",
    rf"{_STACK}/layer_prepostprocess/{_NORM}": "{}/final/norm/{}",
    r"body/target_space_embedding/kernel": "target_space/table",
    r"body/(inputs|targets)_positional_embedding": "{}/places/embedding/table",
    r"(?:class_label_modality_\d+_\d+/)+dense/(kernel|bias)": "targets/classes/{}",
}
_TABLE = re.compile(
    r"symbol_modality_(\d+)_\d+/(shared|input_emb|target_emb|softmax)/weights_(\d+)"
)


class Shard(NamedTuple):
    """Some rows of an embedding. Its `role` is shared, input_emb, target_emb or softmax."""

    vocab_size: int
    role: str
    number: int


def body_name(name: str) -> str | None:
    """Maps any variable but an embedding to our name. `name` is without the model's scope."""
    for pattern, ours in _BODY.items():
        if match := re.fullmatch(pattern, name):
            return ours.format(*(_WORDS.get(word, word) for word in match.groups()))
    return None


def shard(name: str) -> Shard | None:
    match = _TABLE.fullmatch(name)
    return Shard(int(match[1]), match[2], int(match[3])) if match else None


def table_name(role: str, has_inputs: bool, has_classes: bool, shares: bool) -> str:
    """Returns our name for an embedding. `shares` says whether inputs and targets are tied."""
    if role == "input_emb" or has_classes:
        return "inputs/embedding/table"
    modality = "shared" if has_inputs and shares else "targets"
    return f"{modality}/{'softmax' if role == 'softmax' else 'embedding'}/table"
