"""The data and the models that `waiting.py` times. Each is made once, by the manual's commands."""

import functools
from pathlib import Path

import data
import real_tasks
from commands import measure, program, t2t

T5, T5_PREFIX = "google-t5/t5-small", "translate English to German: "


def kept(make):
    """Makes a method that returns a path, which `make` fills unless it exists."""

    @functools.wraps(make)
    def path_of(self, *arguments):
        path = self.folder / "-".join([make.__name__, *filter(None, arguments)])
        if not path.exists():
            make(self, path, *arguments)
        return path

    return path_of


class Models:
    """A `peer` is None for this version, or `release` for the first release."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = {
            f"{split}_{side}": data.multi30k(f"{name}.{language}")
            for split, name in {"train": "train", "eval": "val"}.items()
            for side, language in {"inputs": "en", "targets": "de"}.items()
        }

    @kept
    def multi30k_data(self, path: Path, peer: str | None) -> None:
        t2t("datagen", peer, data_dir=path, **self._files)

    @kept
    def multi30k(self, path: Path, peer: str | None) -> None:
        t2t("trainer", peer, data_dir=self.multi30k_data(peer), output_dir=path, train_minutes=4)

    @kept
    def words_data(self, path: Path, peer: str | None) -> None:
        tables = {
            f"{flag}_file": data.write(
                self.folder / f"{split}.tsv", real_tasks.lines(f"g2p-2020/dut.{split}.tsv")
            )
            for flag, split in {"train": "train", "eval": "dev"}.items()
        }
        t2t("datagen", peer, data_dir=path, **tables)

    @kept
    def words(self, path: Path, peer: str | None) -> None:
        """Dutch pronunciations: an edit transducer, where the first release had a Transformer."""
        t2t("trainer", peer, data_dir=self.words_data(peer), output_dir=path, train_minutes=1)

    @kept
    def t5(self, path: Path) -> None:
        t2t("import", source=T5, output_dir=path)

    @kept
    def t5_by_its_own_converter(self, path: Path) -> None:
        converter = program("ct2-transformers-converter", "current")
        options = "--quantization=int8", "--copy_files=spiece.model"
        measure([converter, f"--model={T5}", f"--output_dir={path}", *options])

    @kept
    def t5_data(self, path: Path) -> None:
        t2t("datagen", data_dir=path, vocab_from=self.t5(), inputs_prefix=T5_PREFIX, **self._files)

    @kept
    def teacher(self, path: Path) -> None:
        flags = {"warm_start_from": self.t5(), "train_minutes": 13}
        t2t("trainer", data_dir=self.t5_data(), output_dir=path, **flags)

    @kept
    def student_data(self, path: Path) -> None:
        fast = {"quantization": "int8", "shortlist": self.t5_data()}
        t2t("datagen", data_dir=path, targets_from=self.teacher(), **fast, **self._files)

    @kept
    def student(self, path: Path) -> None:
        flags = {"hparams_set": "transformer_student", "train_minutes": 8}
        t2t("trainer", data_dir=self.student_data(), output_dir=path, **flags)
