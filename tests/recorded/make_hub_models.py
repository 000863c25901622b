"""Writes `hub/`: tiny random models of each family, with what `transformers` makes of them.

Run it where PyTorch, transformers and sentencepiece are installed. The files here are from
transformers 5.27.1.
"""

import io
import json
import shutil
from pathlib import Path

import sentencepiece
import tokenizers
import torch
import transformers

HERE = Path(__file__).parent / "hub"
PAIRS = [
    ("the small dog runs", "der kleine hund rennt"),
    ("a cat sleeps in the sun and the old man reads a long book under a tall green tree", "ja"),
    ("two birds sing", "zwei vögel singen im garten und eine katze schläft in der sonne"),
]
TEXT = [text for pair in PAIRS for text in pair]
LANGUAGES = {"m2m_100": ("en", "de"), "nllb": ("eng_Latn", "deu_Latn")}
SEARCHES = {
    "hub_early": {"early_stopping": True, "length_penalty": 2.0},
    "hub": {"early_stopping": False, "length_penalty": 1.0},
}
T5 = {"d_model": 8, "d_kv": 6, "d_ff": 12, "num_heads": 2, "num_layers": 2, "num_decoder_layers": 1}
T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}
T5 |= {"decoder_start_token_id": 0}
BART = {"d_model": 8, "encoder_layers": 1, "decoder_layers": 2, "max_position_embeddings": 96}
for stack in ("encoder", "decoder"):
    BART |= {f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 12}


def learn(path, size, **ids):
    """Writes a SentencePiece model, and returns its pieces."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        normalization_rule_name="identity",
        minloglevel=2,
        **ids,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(i) for i in range(len(processor))]


def write_ids(path, pieces):
    path.write_text(json.dumps({piece: i for i, piece in enumerate(dict.fromkeys(pieces))}))
    return str(path)


def learn_merges(pre_tokenizer, special):
    cutter = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    cutter.pre_tokenizer = pre_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=48, special_tokens=special)
    cutter.train_from_iterator(TEXT, trainer)
    model = json.loads(cutter.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(merge) for merge in model["merges"]]}


def t5(folder, cls=transformers.T5Config, **options):
    learn(folder / "spiece.model", 40, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = transformers.T5Tokenizer.from_pretrained(folder, extra_ids=4)
    return tokenizer, cls(vocab_size=len(tokenizer) + 4, **T5, **options)


def bart(folder):
    level = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    merges = learn_merges(level, ["<s>", "<pad>", "</s>", "<unk>"])
    tokenizer = transformers.BartTokenizer(**merges)
    return tokenizer, transformers.BartConfig(vocab_size=len(tokenizer), **BART)


def marian(folder):
    paths = [folder / "source.spm", folder / "target.spm"]
    pieces = [p for path, size in zip(paths, (40, 32), strict=True) for p in learn(path, size)[3:]]
    ids = write_ids(folder / "vocab.json", ["</s>", "<unk>", ">>de<<", *pieces, "<pad>"])
    tokenizer = transformers.MarianTokenizer(*map(str, paths), ids)
    pad = tokenizer.pad_token_id
    ends = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0}
    options = {"scale_embedding": True, "activation_function": "swish"}
    return tokenizer, transformers.MarianConfig(vocab_size=pad + 1, **BART, **ends, **options)


def m2m_100(folder):
    path = folder / "sentencepiece.bpe.model"
    pieces = learn(path, 48, model_type="bpe")[3:]
    ids = write_ids(folder / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>", *pieces[::-1]])
    tokenizer = transformers.M2M100Tokenizer(ids, str(path), language_codes="wmt21")
    return tokenizer, transformers.M2M100Config(vocab_size=len(pieces) + 4 + 16, **BART)


def nllb(folder):
    merges = learn_merges(tokenizers.pre_tokenizers.Metaspace(), ["<s>", "<pad>", "</s>", "<unk>"])
    codes = ["deu_Latn", "eng_Latn", "fra_Latn"]
    tokenizer = transformers.NllbTokenizer(**merges, extra_special_tokens=codes)
    return tokenizer, transformers.M2M100Config(vocab_size=len(tokenizer), **BART)


def record(name, model, tokenizer):
    forced = {"bart": 0}.get(name)
    if name in LANGUAGES:
        tokenizer.src_lang, tokenizer.tgt_lang = LANGUAGES[name]
        forced = tokenizer(text_target="a").input_ids[0]
    rules = {"forced_bos_token_id": forced, "forced_eos_token_id": None, "max_length": 60}
    rules |= {"suppress_tokens": [model.config.pad_token_id]}
    for text, target in PAIRS:
        given = tokenizer(f">>de<< {text}" if name == "marian" else text, return_tensors="pt")
        labels = tokenizer(text_target=target, return_tensors="pt").input_ids
        log_probs = model(**given, labels=labels).logits.log_softmax(-1)
        found = {"greedy": model.generate(**given, **rules)}
        for search, options in SEARCHES.items():
            limits = {"num_beams": 3, "min_length": 5, "no_repeat_ngram_size": 2}
            found[search] = model.generate(**given, **rules, **limits, **options)
        yield {
            "input": f">>de<< {text}" if name == "marian" else text,
            "input_ids": given.input_ids[0].tolist(),
            "target": target,
            "target_ids": labels[0].tolist(),
            "token_log_probs": log_probs.gather(2, labels[..., None]).flatten().tolist(),
            **{search: ids[0, 1:].tolist() for search, ids in found.items()},
        }


def write(name, make, dtype=torch.float32, **saving):
    folder = HERE / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    torch.manual_seed(0)
    tokenizer, config = make(folder)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    if name in ("t5_gated", "mt5"):  # As published, these have an output layer of their own.
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    for weight_name, weight in model.named_parameters():
        if name == "bart" or "embed_positions" not in weight_name:
            weight.normal_(float("norm.weight" in weight_name or "embedding.w" in weight_name), 0.5)
    if name == "marian":
        model.final_logits_bias.normal_()
    model.to(dtype).save_pretrained(folder, **saving)
    model = model.float()
    tokenizer.save_pretrained(folder)
    lines = [json.dumps(case) + "\n" for case in record(name, model, tokenizer)]
    (HERE / f"{name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    gated = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    with torch.no_grad():
        write("t5", t5, max_shard_size="6KB")
        write("t5_gated", lambda folder: t5(folder, **gated), torch.bfloat16)
        write("mt5", lambda folder: t5(folder, transformers.MT5Config), torch.float16)
        for make in (bart, marian, m2m_100, nllb):
            write(make.__name__, make)
