"""Fills a data directory from a problem: what `t2t-datagen` does."""

import contextlib
import hashlib
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators import record_index, vocabularies
from t2t_lite.data_generators.account import Account, summary, write_dropped
from t2t_lite.data_generators.overrides import Overrides
from t2t_lite.data_generators.own_data import OwnData
from t2t_lite.data_generators.problem import Problem, seed_generators
from t2t_lite.errors import UserError
from t2t_lite.store import manifest
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.data_dir import SPLITS, DataDir
from t2t_lite.store.manifest import Json

__all__ = ["generate"]

DEFAULT_SEED = 429459  # T2T's.

_FAULTS_OF_FILES = ("_file", "too_large")
_MOST_FILES_NAMED = 10

_log = logging.getLogger(__name__)


def generate(
    problem: Problem | str,
    data_dir: StrPath,
    *,
    tmp_dir: StrPath | None = None,
    random_seed: int = DEFAULT_SEED,
    **overrides: Any,
) -> dict[str, Json]:
    """Writes a problem's vocabulary, shards and manifest, unless they are up to date.

    Args:
        problem: A registered name or an instance, such as `TextFiles(ParallelFiles(a, b))`.
        data_dir: Where to write. It is made if need be.
        tmp_dir: Where the problem keeps its raw files.
        random_seed: Seeds the `random` and `numpy.random` modules, for shuffling and the problem.
        **overrides: Those of `overrides.Overrides`, such as `vocab_type` or `vocab_from`.

    Returns:
        For each split, how many samples were `read`, `kept` and `dropped` by reason.
    """
    original = registry.problem(problem) if isinstance(problem, str) else problem
    given, directory = Overrides(**overrides), DataDir(data_dir)
    if found := _made_by_t2t(original, directory, has_options=given != Overrides()):
        return found
    scratch = Path(tmp_dir or Path(tempfile.gettempdir(), "t2t_datagen")).expanduser()
    scratch.mkdir(parents=True, exist_ok=True)

    seed_generators(random_seed)
    chosen = given._applied_to(original, str(directory.path), str(scratch))
    seed_generators(random_seed)
    sources = _fingerprint(chosen, directory, scratch)
    fingerprint = sources and _hash(sources, random_seed, _borrowed(chosen, given.vocab_from))
    entry = directory.entries().get(chosen.name)
    if entry and fingerprint and _is_current(entry, fingerprint, chosen, directory):
        _log.info("%s is up to date.", directory.path)
    else:
        seed_generators(random_seed)
        entry = _rebuild(chosen, directory, scratch, entry)
        entry["fingerprint"] = fingerprint or _hash(entry["splits"])
        if chosen is not original:
            entry["inputs_prefix"] = chosen.inputs_prefix
        if remembered := chosen._remembered():
            entry["remembered"] = remembered
        directory.record(entry)

    counts = {s: {k: v for k, v in c.items() if k != "shards"} for s, c in entry["splits"].items()}
    for split, count in counts.items():
        _log.info("%s: %s", split, summary(count))
        if count["read"] and not count["kept"]:
            _log.warning(
                "Nothing is left of the %s set. Check that it is like the training data.", split
            )
    if any(count["dropped"] for count in counts.values()):
        _log.warning("The dropped lines are listed in %s", directory.dropped_path(entry["stem"]))
    return counts


def _made_by_t2t(problem: Problem, directory: DataDir, has_options: bool) -> dict[str, Json]:
    """The counts of the problem's shards, if T2T wrote them. Like T2T, we then keep them."""
    stem = problem.dataset_filename()
    is_ours = any(entry["stem"] == stem for entry in directory.entries().values())
    if is_ours or not directory.generated_files(stem):
        return {}
    if has_options or isinstance(problem, OwnData) or not directory.shards(stem, "train"):
        raise UserError(
            f"{directory.path} has shards of {stem} that t2t-lite did not write. Train on them as "
            "they are, or generate into another --data_dir."
        )
    _log.warning(
        "%s has shards of %s that t2t-lite did not write. They stay as they are, and no source is "
        "read. To generate anew, choose another --data_dir.",
        *(directory.path, stem),
    )
    counts = {}
    for split in SPLITS:
        if shards := directory.shards(stem, split):
            counts[split] = Account(len(record_index.load_or_build(shards, None).offsets)).to_json()
    return counts


def _fingerprint(problem: Problem, directory: DataDir, scratch: Path) -> str | None:
    """The problem's own. As under T2T, its code may count on finding the directory."""
    is_new = not directory.path.exists()
    directory.path.mkdir(parents=True, exist_ok=True)
    try:
        return problem.fingerprint(str(directory.path), str(scratch))
    finally:
        if is_new:
            with contextlib.suppress(OSError):  # It stays if the problem has written to it.
                directory.path.rmdir()


def _borrowed(problem: Problem, vocab_from: StrPath | None) -> list[Json]:
    encoders = problem.feature_encoders("") if vocab_from is not None else {}
    return [vocabularies.identity(encoder) for encoder in encoders.values()]


def _hash(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _is_current(entry: Json, fingerprint: str, problem: Problem, directory: DataDir) -> bool:
    """Whether the directory holds, unharmed, just what generating again would write."""
    if not entry["complete"] or entry["fingerprint"] != fingerprint:
        return False
    try:
        vocabularies.load(entry["vocabulary"], directory.path, lambda: entry["vocabulary"])
        encoders = problem.feature_encoders(str(directory.path))
        shards = {split: directory.shards(entry["stem"], split) for split in entry["splits"]}
    except UserError:
        return False
    for feature, encoder in encoders.items():
        described = vocabularies.identity(encoder)
        recorded = entry["vocabulary"].get(feature, {})
        if vocabularies.is_custom(described) or not described.items() <= recorded.items():
            return False
    return all(record_index.signature(shards[s]) == entry["splits"][s]["shards"] for s in shards)


def _rebuild(problem: Problem, directory: DataDir, scratch: Path, old: Json | None) -> Json:
    """Generates all files, and returns the manifest's entry. On failure it leaves none behind."""
    stem = problem.dataset_filename()
    directory.path.mkdir(parents=True, exist_ok=True)
    entry: Json = {"problem": problem.name, "stem": stem, "complete": False}
    directory.record({**entry, "learnt": old["learnt"] if old else {}})
    _remove(directory, stem, old["learnt"] if old else {})
    before = set(directory.path.glob("vocab.*"))
    try:
        accounts = problem.generate_data(str(directory.path), str(scratch)) or {}
        entry["splits"] = _index_splits(directory, stem, accounts)
        encoders = problem.feature_encoders(str(directory.path))
        entry["vocabulary"] = vocabularies.store(encoders, directory.path, stem)
    except BaseException:
        _remove(directory, stem, _new_vocabularies(directory, before))
        directory.forget(problem.name)
        with contextlib.suppress(OSError):
            directory.path.rmdir()
        raise
    if any(account.dropped for account in accounts.values()):
        write_dropped(directory.dropped_path(stem), accounts)
        _name_files(accounts)
    return {**entry, "complete": True, "learnt": _new_vocabularies(directory, before)}


def _name_files(accounts: Mapping[str, Account]) -> None:
    rows = (row for account in accounts.values() for row in account.rows())
    named = {file: reason for _, reason, file in rows if reason.endswith(_FAULTS_OF_FILES) and file}
    for file in list(named)[:_MOST_FILES_NAMED]:
        _log.warning("Dropped %s: %s", file, named[file].replace("_", " "))


def _new_vocabularies(directory: DataDir, before: set[Path]) -> dict[str, str]:
    return {p.name: _file_hash(p) for p in sorted(set(directory.path.glob("vocab.*")) - before)}


def _file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _remove(directory: DataDir, stem: str, learnt: Mapping[str, str]) -> None:
    """Deletes what we generated. A vocabulary that the user wrote or edited stays."""
    for path in directory.generated_files(stem):
        path.unlink()
    for name, digest in learnt.items():
        path = manifest.inside(directory.path, name)
        if path.is_file() and _file_hash(path) == digest:
            path.unlink()


def _index_splits(directory: DataDir, stem: str, accounts: Mapping[str, Account]) -> Json:
    """Indexes the shards, and counts what each split has kept from the records themselves."""
    splits = {}
    for split in SPLITS:
        if shards := directory.shards(stem, split):
            index = record_index.load_or_build(shards, directory.index_path(stem, split))
            account = accounts.get(split, Account())
            account.kept = int(np.size(index.offsets))
            splits[split] = {**account.to_json(), "shards": record_index.signature(shards)}
    if not splits.get("train", {}).get("kept"):
        found = summary(splits["train"]) if "train" in splits else "no shards were written"
        raise UserError(f"There is no usable training example: {found}. Check the data and limits.")
    return splits
