"""A model directory: `model.json`, vocabularies, checkpoints and `metrics.jsonl`."""

import contextlib
import dataclasses
import json
import logging
import re
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.store import atomic, checkpoint, manifest, remote
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.manifest import DamagedError, Json

__all__: list[str] = []

FORMAT_VERSION = 1

_READ = ["*.json", "*.jsonl", "*.safetensors", "*.bin", "vocab.*", "checkpoints", "checkpoints/*"]
_HISTORY = {
    "commands": list[str],
    "data": dict[str, Json],
    "training": dict[str, int],
    "samples": list[dict[str, str]],
}

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class ModelSettings:
    """The content of `model.json`: all that is needed to build the model again."""

    model: str
    hparams_set: str
    hparams: Json
    problem: str
    problem_hparams: Json
    data_fingerprint: str
    random_seed: int

    @property
    def is_only_imported(self) -> bool:
        """Whether the model comes from another system, and has met no data of ours yet."""
        return not self.data_fingerprint

    def check_names(self, directory: Path, **given: object) -> None:
        """Refuses a `problem`, `model` or the like that was given, and is not the stored one."""
        for name, value in given.items():
            if value is not None and value != getattr(self, name):
                raise UserError(
                    f"{directory} was trained with --{name}={getattr(self, name)}, not {value}. "
                    "Drop the flag, or use another --output_dir."
                )

    def overridden(self, directory: Path, values: Mapping[str, Any], may_change: str) -> HParams:
        """The hparams with these values, which may alter only names that match `may_change`."""
        hparams = HParams(**self.hparams)
        for name, value in values.items():
            if name not in hparams:
                hparams.add_hparam(name, value)
            elif re.fullmatch(may_change, name):
                hparams.set_hparam(name, value)
            elif value != self.hparams[name]:
                raise UserError(
                    f"{directory} was trained with {name}={self.hparams[name]}, which cannot "
                    f"become {value} here. Drop that setting, or use another directory."
                )
        return hparams

    def parsed(self, overrides: str) -> dict[str, Any]:
        return HParams(**self.hparams)._parsed(overrides)


def exported(path: Path) -> UserError:
    return UserError(
        f"{path} is an export for CTranslate2, and only decodes. Give the model it was made of."
    )


class ModelDir:
    """The files of one local model directory. `open` also takes a remote one."""

    def __init__(self, path: StrPath) -> None:
        self.path = remote.for_reading(path)  # TEMPORARY
        self.settings_path = self.path / "model.json"
        self.checkpoints_path = self.path / "checkpoints"
        self.frozen_path = self.path / "frozen.safetensors"
        self.metrics_path = self.path / "metrics.jsonl"
        self.history_path = self.path / "history.json"
        self.export_path = self.path / "model.bin"  # CTranslate2's name.

    @classmethod
    def open(cls, path: StrPath) -> "ModelDir":
        """Opens a path that the user gave. A remote directory is first mirrored to the cache."""
        return cls(remote.for_reading(path))

    def read_settings(self) -> ModelSettings:
        if not self.settings_path.exists():
            cause = "has no model.json" if self.path.exists() else "does not exist"
            if self.path.is_file():
                cause = "is a file, not a model directory"
            raise UserError(
                f"{self.path} {cause}. Give the --output_dir of t2t-trainer or t2t-import."
            )
        manifest.check_closed(self.path, _READ)
        fields = typing.get_type_hints(ModelSettings)
        content = manifest.read(self.settings_path, FORMAT_VERSION, fields)
        content["hparams"] = self._whole(content["hparams"])
        return ModelSettings(**{name: content[name] for name in fields})

    def _whole(self, stored: Json) -> Json:
        """An hparam that was added since has a default which does what was done without it."""
        try:
            return HParams(**registry.hparams("basic_1").values() | stored).values()
        except UserError as error:
            raise manifest.damaged(self.settings_path, str(error).rstrip(".")) from None

    def write_settings(self, settings: ModelSettings) -> None:
        manifest.write(self.settings_path, FORMAT_VERSION, dataclasses.asdict(settings))

    def checkpoint_path(self, step: int) -> Path:
        return self.checkpoints_path / f"step-{step:08d}.safetensors"

    def steps(self) -> list[int]:
        """The steps that have a checkpoint, in order."""
        names = (path.name for path in self.checkpoints_path.glob("step-*"))
        matches = (re.fullmatch(r"step-(\d+)\.safetensors", name) for name in names)
        return sorted(int(match[1]) for match in matches if match)

    def best_checkpoint(self) -> Path:
        return self.best_weights()[0]

    def best_weights(self) -> tuple[Path, checkpoint.LazyArrays]:
        """Those of the best checkpoint on dev, which the newest one names; else the newest's.

        One that is damaged is passed over, and so is one that a trainer has just removed.
        """
        frozen, passed, damage = self._frozen(), set(), None
        while steps := [step for step in self.steps() if step not in passed]:
            step = steps[-1]
            try:
                best = checkpoint.read_state(self.checkpoint_path(step)).get("best_step")
                step = best if best in steps else step
                path = self.checkpoint_path(int(step))
                weights = frozen | _verified(path)
            except (UserError, OSError) as error:
                passed.add(step)
                if self.checkpoint_path(int(step)).exists():
                    if not isinstance(damage := error, DamagedError):
                        raise
                    _log.warning("%s Trying another checkpoint.", error)
                continue
            if best not in (None, step):
                _log.warning("The best checkpoint, step %s, is gone. Using step %d.", best, step)
            return path, weights
        raise damage or UserError(f"{self.path} has no checkpoint yet. Train it with t2t-trainer.")

    def weights(self, path: Path) -> checkpoint.LazyArrays:
        """Those of a checkpoint, with the frozen ones that the directory holds once for all."""
        return self._frozen() | _verified(path)

    def _frozen(self) -> checkpoint.LazyArrays:
        return _verified(self.frozen_path) if self.frozen_path.exists() else {}

    def latest_valid_checkpoint(self) -> Path:
        """The checkpoint to go on from. Damaged ones after it are renamed, if there is one."""
        damaged: dict[Path, DamagedError] = {}
        for path in map(self.checkpoint_path, reversed(self.steps())):
            try:
                checkpoint.verify(path)
            except DamagedError as error:
                damaged[path] = error
                continue
            for newer, damage in damaged.items():
                _log.warning("%s It is set aside, and the run goes back to %s.", damage, path.name)
                newer.replace(f"{newer}.damaged")
            return path
        raise next(iter(damaged.values()))

    def is_t2ts(self) -> bool:
        """Whether the path holds, or is the start of, checkpoints of TensorFlow 1."""
        if self.settings_path.exists():
            return False
        found = [*self.path.glob("*.index"), *self.path.glob("*.data-?????-of-?????")]
        return bool(found) or Path(f"{self.path}.index").exists()

    def prune(self, keep_last: int, best_step: int | None) -> None:
        """Half-written checkpoints go too."""
        old = [self.checkpoint_path(s) for s in self.steps()[:-keep_last] if s != best_step]
        for path in [*old, *self.checkpoints_path.glob(".step-*")]:
            with contextlib.suppress(PermissionError):  # Windows keeps what a decoder has open.
                path.unlink()

    def read_history(self) -> Json:
        """What the report tells beside the metrics. Nothing else depends on it."""
        empty: Json = {"commands": [], "data": {}, "training": {}, "samples": []}
        try:
            if self.history_path.exists():
                return manifest.read(self.history_path, FORMAT_VERSION, _HISTORY)
        except UserError as error:
            _log.warning("%s Only the report will miss it.", error)
        return empty

    def update_history(self, **parts: Any) -> None:
        manifest.write(self.history_path, FORMAT_VERSION, self.read_history() | parts)

    def append_metrics(self, record: Mapping[str, float]) -> None:
        with self.metrics_path.open("a", encoding="utf-8", newline="\n") as file:
            file.write(json.dumps(record) + "\n")

    def read_metrics(self) -> list[Json]:
        """All but a record that a kill has cut short."""
        lines = self.metrics_path.read_bytes().split(b"\n") if self.metrics_path.exists() else []
        return [record for record in map(_record, lines[:-1]) if record]

    def rewind_metrics(self, step: int) -> None:
        """Drops the records after `step`, which a resumed run is about to write again."""
        if self.metrics_path.exists():
            kept = (json.dumps(x) + "\n" for x in self.read_metrics() if x["step"] <= step)
            atomic.write_bytes(self.metrics_path, "".join(kept).encode())


def _verified(path: Path) -> checkpoint.LazyArrays:
    checkpoint.verify(path)
    return checkpoint.read(path, "model")


def _record(line: bytes) -> Json | None:
    try:
        record = json.loads(line)
        return record if isinstance(record["step"], int) else None
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
