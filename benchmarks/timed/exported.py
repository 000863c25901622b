"""Decodes a file with an export and a beam of 4. Loading and one first line are not timed."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import ctranslate2

import t2t_lite
from t2t_lite.importers.opening import open_model
from t2t_lite.importers.pretrained import Options

BEAMS, BATCH = 4, 32

Decode = Callable[[list[str]], list[str]]


def ours(folder: str) -> Decode:
    model = t2t_lite.load(folder)
    return lambda lines: model.decode(lines, BEAMS)


def direct(folder: str) -> Decode:
    """With the threads and batches that are fastest for t5-small. Only the tokenizer is ours."""
    encoder = open_model(folder, Options()).problem.vocabulary["inputs"]
    tokens = json.loads(Path(folder, "shared_vocabulary.json").read_bytes())
    ids = {token: i for i, token in enumerate(tokens)}
    threads = {"inter_threads": min(os.cpu_count(), 4), "intra_threads": -(-os.cpu_count() // 4)}
    model = ctranslate2.Translator(folder, **threads)

    def decode(lines: list[str]) -> list[str]:
        pieces = [[tokens[i] for i in (*encoder.encode(line), 1)] for line in lines]
        found = model.translate_batch(pieces, beam_size=BEAMS, max_batch_size=BATCH)
        return [encoder.decode([ids[token] for token in each.hypotheses[0]]) for each in found]

    return decode


def main(way: str, folder: str, path: str) -> None:
    lines = Path(path).read_text(encoding="utf-8").splitlines()
    decode = {"ours": ours, "direct": direct}[way](folder)
    decode(lines[:1])
    started = time.perf_counter()
    decode(lines)
    print(json.dumps({"speed": len(lines) / (time.perf_counter() - started)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
