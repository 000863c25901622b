"""Learns 8,192 subwords from some files, or encodes them with a freshly loaded vocabulary.

Python 3.7 runs this too.
"""

import hashlib
import importlib
import json
import sys
import time
from pathlib import Path

SIZE = 8192


def main(task: str, package: str, vocabulary: str, *paths: str) -> None:
    lines = [line for path in paths for line in Path(path).read_text("utf-8").split("\n")[:-1]]
    if package == "sentencepiece":
        module = importlib.import_module("t2t_lite.data_generators.sentencepiece_encoder")
        cls = module.SentencePieceEncoder
    else:
        cls = importlib.import_module(f"{package}.data_generators.text_encoder").SubwordTextEncoder
    if task == "learn":
        started = time.perf_counter()
        encoder = cls.build_from_generator(lines, SIZE)
        seconds = time.perf_counter() - started
        encoder.store_to_file(vocabulary)
        content = Path(vocabulary).read_bytes()
    else:
        encode = cls(vocabulary).encode
        if package == "sentencepiece":  # The library itself, without our checks around it.
            encode = importlib.import_module(package).SentencePieceProcessor(vocabulary).encode
        started = time.perf_counter()
        for line in lines:
            encode(line)
        seconds = time.perf_counter() - started
        content = json.dumps(list(map(encode, lines))).encode()
    print(json.dumps({"speed": len(lines) / seconds, "hash": hashlib.sha256(content).hexdigest()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
