"""Fills a data directory from a problem: what `t2t-datagen` does."""

import hashlib
import logging
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.encoders import vocabularies
from t2t_lite.data_generators.overrides import Overrides
from t2t_lite.data_generators.own_data import OwnData
from t2t_lite.data_generators.problem import Problem, seed_generators
from t2t_lite.data_generators.records import record_index, statistics
from t2t_lite.data_generators.sources.drop_log import DropLog, summary, write_dropped
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.store import manifest, remote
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
        **overrides: Any of those below. Each replaces a text problem's own setting, unless None.

    Keyword Args:
        vocab_type: One of `VocabType`.
        approx_vocab_size: The size of a vocabulary that is learnt.
        max_length: Samples with more ids than this on either side are dropped.
        inputs_prefix: Text to put before each input. With `vocab_from`, the default is the model's.
        vocab_from: A model directory whose vocabularies are used in place of learning one.
        add_pieces: How many pieces those may gain, for text that they cannot spell.
        source_language, target_language: Codes of that model, if it is multilingual.
        max_length_ratio, drop_duplicates, drop_copies: Filters of the training samples.
        beam_pipeline_options: With these, Apache Beam makes the training shards.

    Returns:
        For each split, how many samples were `read`, `kept` and `dropped` by reason.
    """
    known = vars(Overrides())
    for name in sorted(overrides.keys() - known):
        raise UnknownNameError("keyword of datagen", name, known)
    original = registry.problem(problem) if isinstance(problem, str) else problem
    given, directory = Overrides(**overrides), DataDir(data_dir)
    if found := _made_by_t2t(original, directory, has_options=given != Overrides()):
        return found
    remote.refuse(tmp_dir or "", "--tmp_dir")
    scratch = Path(tmp_dir or Path(tempfile.gettempdir(), "t2t_datagen")).expanduser()
    scratch.mkdir(parents=True, exist_ok=True)
    with remote.for_writing(data_dir, "t2t-datagen") as folder:
        entry = _up_to_date(original, given, DataDir(folder), scratch, random_seed)
    counts = {}
    for split, found in entry["splits"].items():
        count = counts[split] = {key: found[key] for key in ("read", "kept", "dropped")}
        _log.info("%s: %s", split, summary(count))
        statistics.announce(split, found.get("facts", {}))
        if count["read"] and not count["kept"]:
            _log.warning(
                "Nothing is left of the %s set. Check that it is like the training data.", split
            )
    if any(count["dropped"] for count in counts.values()):
        _log.warning("The dropped lines are listed in %s", directory.dropped_path(entry["stem"]))
    return counts


def _up_to_date(
    original: Problem, given: Overrides, directory: DataDir, scratch: Path, seed: int
) -> Json:
    """The problem's entry in the manifest, once its files are as it says."""
    seed_generators(seed)
    chosen = given._applied_to(original, str(directory.path), str(scratch))
    seed_generators(seed)
    sources = chosen.fingerprint(str(directory.path), str(scratch))
    fingerprint = sources and _hash(sources, seed, _borrowed(chosen, given.vocab_from))
    entry = directory.entries().get(chosen.name)
    if entry and fingerprint and _is_current(entry, fingerprint, chosen, directory):
        _log.info("%s is up to date.", directory.path)
        return entry
    seed_generators(seed)
    entry = _rebuild(chosen, directory, scratch, entry)
    entry["fingerprint"] = fingerprint or _hash([x["shards"] for x in entry["splits"].values()])
    if chosen is not original:
        entry["inputs_prefix"] = chosen.inputs_prefix
    if remembered := chosen._remembered():
        entry["remembered"] = remembered
    directory.record(entry)
    return entry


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
            counts[split] = DropLog(len(record_index.load_or_build(shards, None).offsets)).to_json()
    return counts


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
    return all(record_index.signatures(shards[s]) == entry["splits"][s]["shards"] for s in shards)


def _rebuild(problem: Problem, directory: DataDir, scratch: Path, old: Json | None) -> Json:
    """Generates all files, and returns the manifest's entry. On failure it leaves none behind."""
    stem = problem.dataset_filename()
    entry: Json = {"problem": problem.name, "stem": stem, "complete": False}
    learnt = _learnt(directory, old)
    stay = [path.name for path in sorted(directory.path.glob("vocab.*")) if path.name not in learnt]
    directory.record({**entry, "learnt": {}, "other_vocabularies": stay})
    _remove(directory, stem, learnt)
    remote.publish(directory.path)
    before = set(directory.path.glob("vocab.*"))
    try:
        accounts = problem.generate_data(str(directory.path), str(scratch)) or {}
        entry["splits"] = _index_splits(directory, stem, accounts)
        encoders = problem.feature_encoders(str(directory.path))
        entry["vocabulary"] = vocabularies.store(encoders, directory.path, stem)
    except BaseException:
        _remove(directory, stem, _new_vocabularies(directory, before))
        directory.forget(problem.name)
        raise
    if any(account.dropped for account in accounts.values()):
        write_dropped(directory.dropped_path(stem), accounts)
        _name_files(accounts)
    return {**entry, "complete": True, "learnt": _new_vocabularies(directory, before)}


def _learnt(directory: DataDir, old: Json | None) -> dict[str, str]:
    """The hashes of the vocabularies that an earlier run has made, a killed one included.

    Left in place, such a one would serve a corpus that it was not learnt from.
    """
    if old and not old["complete"]:
        before = {directory.path / name for name in old.get("other_vocabularies", ())}
        others = (
            x for entry in directory.entries().values() for x in entry["learnt"] if entry != old
        )
        return _new_vocabularies(directory, before | {directory.path / name for name in others})
    hashes = old["learnt"].items() if old else ()
    paths = ((manifest.inside(directory.path, name), digest) for name, digest in hashes)
    return {path.name: x for path, x in paths if path.is_file() and _file_hash(path) == x}


def _name_files(accounts: Mapping[str, DropLog]) -> None:
    rows = (row for account in accounts.values() for row in account.rows())
    named = {file: reason for _, reason, file in rows if reason.endswith(_FAULTS_OF_FILES) and file}
    for file in list(named)[:_MOST_FILES_NAMED]:
        _log.warning("Dropped %s: %s", file, named[file].replace("_", " "))


def _new_vocabularies(directory: DataDir, before: set[Path]) -> dict[str, str]:
    return {p.name: _file_hash(p) for p in sorted(set(directory.path.glob("vocab.*")) - before)}


def _file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _remove(directory: DataDir, stem: str, learnt: Iterable[str]) -> None:
    """Deletes what we generated. A vocabulary that the user wrote or edited stays."""
    drafts = directory.path.glob(".vocab.*.incomplete")
    for path in [*directory.generated_files(stem), *drafts, *map(directory.path.joinpath, learnt)]:
        path.unlink()


def _index_splits(directory: DataDir, stem: str, accounts: Mapping[str, DropLog]) -> Json:
    """Indexes the shards, and counts what each split has kept from the records themselves."""
    splits = {}
    for split in SPLITS:
        if shards := directory.shards(stem, split):
            index = record_index.load_or_build(shards, directory.index_path(stem, split))
            account = accounts.get(split, DropLog())
            account.kept = int(np.size(index.offsets))
            splits[split] = account.to_json() | {
                "facts": statistics.with_lengths(account.facts, index.lengths),
                "shards": record_index.signatures(shards),
            }
    if not splits.get("train", {}).get("kept"):
        found = summary(splits["train"]) if "train" in splits else "no shards were written"
        raise UserError(f"There is no usable training example: {found}. Check the data and limits.")
    return splits
