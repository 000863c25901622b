"""The shortest program that translates a file with CTranslate2's own conversion of t5-small.

Its threads and batches are the fastest that were found for it.
"""

import os
import sys
from pathlib import Path

import ctranslate2
import sentencepiece

folder, source, destination = map(Path, sys.argv[1:])
tokenizer = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model"))
threads = {"inter_threads": min(os.cpu_count(), 4), "intra_threads": -(-os.cpu_count() // 4)}
model = ctranslate2.Translator(str(folder), **threads)
lines = [f"translate English to German: {x}" for x in source.read_text("utf-8").splitlines()]
pieces = [[*each, "</s>"] for each in tokenizer.encode(lines, out_type=str)]
found = model.translate_batch(pieces, beam_size=4, max_batch_size=32)
destination.write_text("".join(f"{tokenizer.decode(x.hypotheses[0])}\n" for x in found), "utf-8")
