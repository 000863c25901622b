"""The files of a model from the Hugging Face hub, in a folder or by its name."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from t2t_lite import extras
from t2t_lite.errors import UserError
from t2t_lite.store import manifest
from t2t_lite.store.checkpoint import LazyArrays
from t2t_lite.store.manifest import Json

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")
_CONVERSION = (
    "Where PyTorch and transformers are installed, and if you trust it, convert it with "
    "AutoModelForSeq2SeqLM.from_pretrained(NAME).save_pretrained(FOLDER) and "
    "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER), and import FOLDER."
)


class HubFiles:
    """One model's files. Files on the hub are downloaded on first use."""

    def __init__(self, source: str) -> None:
        self.source, self._folder = source, Path(source).expanduser()
        if self._folder.is_dir():
            above = self._folder.resolve().parent  # In the hub's cache, files are links to blobs.
            root = above.parent if above.name == "snapshots" else None
            manifest.check_no_outside_links(self._folder, ["*.*"], root)
            self._names = {path.name for path in self._folder.iterdir()}
        elif re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source) and not self._folder.exists():
            self._names = set(self._from_hub("list_repo_files"))
        else:
            raise UserError(
                f"{source} is not a folder. Give a model's folder, or its name on the hub."
            )
        if "config.json" not in self._names:
            raise UserError(
                f"{source} has no T2T checkpoint and no config.json. Give a trained model's folder."
            )

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def path(self, name: str) -> Path:
        if name not in self._names:
            raise UserError(f"{self._folder / name} is missing. Copy all files of the model.")
        if self._folder.is_dir():
            return manifest.file_inside(self._folder, name)
        return Path(self._from_hub("hf_hub_download", name))

    def json(self, name: str, is_required: bool = True) -> Json:
        if name not in self._names and not is_required:
            return {}
        with manifest.reporting_damage(path := self.path(name)):
            return dict(json.loads(path.read_bytes()))

    def weights(self) -> LazyArrays:
        """Opens the tensors of all shards, as float32."""
        import ml_dtypes  # noqa: F401  It registers bfloat16 with NumPy.

        if _WEIGHTS not in self and _INDEX not in self and any(name in self for name in _PICKLES):
            raise UserError(
                f"{self.source} has its weights only as a pickle, which could run code as it "
                f"loads. {_CONVERSION}"
            )
        is_sharded = _WEIGHTS not in self and _INDEX in self
        shards = self.json(_INDEX).get("weight_map", {}).values() if is_sharded else [_WEIGHTS]
        arrays: LazyArrays = {}
        for path in map(self.path, sorted(set(shards))):
            names = _open(path).offset_keys()
            arrays |= {name: functools.partial(_tensor, path, name) for name in names}
        return arrays

    def _from_hub(self, function: str, *arguments: str) -> Any:
        purpose = f"{self.source} is not a folder. Downloading a model of that name"
        huggingface_hub = extras.require("huggingface_hub", "hub", purpose)
        try:
            return getattr(huggingface_hub, function)(self.source, *arguments)
        except Exception as error:  # Its errors come from several libraries, by version.
            cause = str(error).strip().partition("\n")[0]
            raise UserError(
                f"{self.source} is not a folder, and the hub did not give it: {cause:.120} Check "
                "the name and the connection."
            ) from None


def _open(path: Path) -> Any:
    try:
        return safetensors.safe_open(path, framework="numpy")
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Copy it again.") from None


def _tensor(path: Path, name: str) -> np.ndarray:
    # Opened anew each time: the pages of a file that stayed mapped would count as our memory.
    return _open(path).get_tensor(name).astype(np.float32, copy=False)
