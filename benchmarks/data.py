"""The benchmarks' public data: from `T2T_LITE_REFERENCE_DIR`, or else downloaded once."""

import os
from pathlib import Path

import sacrebleu
from commands import PEERS, t2t

from t2t_lite.data_generators.sources.downloads import maybe_download
from t2t_lite.data_generators.sources.lines import read_lines

MULTI30K = "https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw"


def reference(name: str) -> Path | None:
    folder = os.environ.get("T2T_LITE_REFERENCE_DIR")
    return Path(folder, name).resolve() if folder else None


def multi30k(name: str) -> Path:
    """A file such as `train.en`, as plain text."""
    packed = reference(f"data/multi30k/raw/{name}.gz") or maybe_download(
        PEERS / "data", f"{name}.gz", f"{MULTI30K}/{name}.gz"
    )
    return write(PEERS / "data" / name, [line.strip() for line in read_lines(packed)])


def newstest2014(count: int) -> list[str]:
    """The first English lines."""
    path = reference("data/wmt14/newstest2014.en.gz") or sacrebleu.get_source_file(
        "wmt14/full", "en-de"
    )
    return [line.strip() for line in read_lines(path)][:count]


def multi30k_data_dir(folder: Path, pieces: int) -> Path:
    """English to German."""
    files = {
        f"{split}_{side}": multi30k(f"{name}.{language}")
        for split, name in {"train": "train", "eval": "val"}.items()
        for side, language in {"inputs": "en", "targets": "de"}.items()
    }
    t2t("datagen", data_dir=folder, approx_vocab_size=pieces, **files)
    return folder


def write(path: Path, lines: list[str]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")
    return path
