"""Decodes a file with t5-small and a beam of 4. Loading and one first line are not timed."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

NAME, BEAMS, BATCH, MOST_TOKENS = "google-t5/t5-small", 4, 32, 200

Decode = Callable[[list[str]], list[str]]


def t2t_lite(folder: str, precision: str, rule: str) -> Decode:
    import t2t_lite

    t2t_lite.configure(batched=True)
    model = t2t_lite.load(folder, engine="tensorflow", precision=precision)
    settings = {} if rule == "default" else {"beam_rule": rule, "alpha": 1.0}
    return lambda lines: model.decode(lines, BEAMS, **settings)


def transformers() -> Decode:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(NAME).eval()

    def decode(lines: list[str]) -> list[str]:
        ordered, found = sorted(lines, key=lambda line: len(tokenizer.encode(line))), {}
        for start in range(0, len(ordered), BATCH):
            batch = ordered[start : start + BATCH]
            inputs = tokenizer(batch, return_tensors="pt", padding=True)
            ids = model.generate(**inputs, num_beams=BEAMS, max_new_tokens=MOST_TOKENS)
            found.update(zip(batch, tokenizer.batch_decode(ids, True), strict=True))
        return [found[line] for line in lines]

    return decode


def ctranslate2(folder: str, precision: str) -> Decode:
    """A batch for each core, which is faster here than its default of one batch for all."""
    import ctranslate2
    import transformers

    if not Path(folder).exists():
        ctranslate2.converters.TransformersConverter(NAME).convert(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    threads = {"inter_threads": min(os.cpu_count(), 4), "intra_threads": -(-os.cpu_count() // 4)}
    model = ctranslate2.Translator(folder, compute_type=precision, **threads)

    def decode(lines: list[str]) -> list[str]:
        pieces = [tokenizer.convert_ids_to_tokens(tokenizer.encode(line)) for line in lines]
        found = model.translate_batch(pieces, beam_size=BEAMS, max_batch_size=BATCH)
        return [tokenizer.convert_tokens_to_string(each.hypotheses[0]) for each in found]

    return decode


def main(path: str, system: str, *arguments: str) -> None:
    os.environ["USE_HUB_KERNELS"] = "0"  # `transformers` would fetch code.
    lines = Path(path).read_text(encoding="utf-8").splitlines()
    decode = {f.__name__: f for f in (t2t_lite, transformers, ctranslate2)}[system](*arguments)
    decode(lines[:1])
    started = time.perf_counter()
    outputs = decode(lines)
    print(json.dumps({"speed": len(lines) / (time.perf_counter() - started), "outputs": outputs}))


if __name__ == "__main__":
    main(*sys.argv[1:])
