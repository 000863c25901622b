"""The seconds that a model takes to write outputs of exactly some lengths, with a beam of 4."""

import json
import sys
import time

import t2t_lite

LINES = ["translate English to German: A dog runs across the field."] * 16


def main(folder: str, *lengths: str) -> None:
    t2t_lite.configure(batched=True)
    model, seconds = t2t_lite.load(folder), []
    for length in map(int, lengths):
        model.decode(LINES[:1], 4, min_length=length, max_length=length, extra_length=0)
        started = time.perf_counter()
        model.decode(LINES, 4, min_length=length, max_length=length, extra_length=length)
        seconds.append(time.perf_counter() - started)
    print(json.dumps({"seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
