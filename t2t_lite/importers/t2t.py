"""Reads a Transformer that Tensor2Tensor trained."""

import collections
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from t2t_lite import registry
from t2t_lite.data_generators.problem_hparams import ModalityType, ProblemHParams
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.importers import t2t_hparams, t2t_names, t2t_vocabularies
from t2t_lite.importers.pretrained import Options, Pretrained, imported_settings
from t2t_lite.importers.t2t_checkpoint import Checkpoint
from t2t_lite.store import manifest, remote
from t2t_lite.store.checkpoint import LazyArrays, abbreviate_list

_MODELS = ("transformer", "transformer_encoder")
_ADAM_SLOTS = {"m": "Adam", "v": "Adam_1"}
_TARGET_SPACE = "target_space/table"

_log = logging.getLogger(__name__)


def read(path: Path, options: Options) -> Pretrained:
    """Reads the model of a T2T output directory, or of one checkpoint in it."""
    folder = path if path.is_dir() else path.parent
    manifest.check_no_outside_links(
        folder, ["checkpoint", "hparams.json", "*.index", "*.data-*", "*vocab*"]
    )
    stored = Checkpoint(options.checkpoint_path or path)
    variables = _Variables(stored)
    if options.model not in (None, variables.model):
        raise UserError(f"{stored.prefix} is a {variables.model}. Drop --model={options.model}.")
    hparams_set, hparams = t2t_hparams.read(folder, options)
    variables.correct_hparams(hparams)
    problem, is_declared = _problem(variables, hparams, folder, options)
    step = int(stored.read("global_step")) if "global_step" in stored.shapes else 0
    slots = variables.adam_slots()
    if _TARGET_SPACE in variables.parts:
        declared = problem.target_space_id if is_declared else None
        problem.target_space_id = _target_space_id(slots, options.target_space_id, declared)
    else:
        options.refuse(["target_space_id"], "a model without that embedding")
    name = options.problem or t2t_vocabularies.problem_name(next(iter(problem.vocabulary.values())))
    settings = imported_settings(variables.model, hparams_set, hparams, name)
    can_resume = step > 0 and hparams.optimizer == "adam"
    return Pretrained(
        stored.prefix, settings, problem, variables.weights(), step, slots if can_resume else {}
    )


class _Variables:
    """A checkpoint's weights under our names.

    Attributes:
        parts: For each of our weights, T2T's variables whose rows make it up.
        sizes: How many ids each feature has.
    """

    def __init__(self, stored: Checkpoint) -> None:
        self._stored = stored
        names = [name for name in stored.shapes if not t2t_names.NOT_A_WEIGHT.fullmatch(name)]
        self.model = self._scope(names)
        self.parts: dict[str, list[str]] = {}
        tables = collections.defaultdict(list)
        unexpected = []
        for name in names:
            inner = name.removeprefix(f"{self.model}/")
            if shard := t2t_names.shard(inner):
                tables[shard.role].append((shard, name))
            elif ours := t2t_names.body_name(inner):
                self.parts[ours] = [name]
            elif not name.endswith(tuple(_ADAM_SLOTS.values())):
                unexpected.append(name)
        if unexpected:
            raise UserError(
                f"{stored.prefix} has weights that our Transformer has no place for: "
                f"{abbreviate_list(unexpected)}. Only T2T's plain Transformer can be imported."
            )
        self._roles = set(tables)
        self.has_classes = "targets/classes/bias" in self.parts
        has_inputs = any(name.startswith("encoder/") for name in self.parts)
        self.sizes = dict.fromkeys(["inputs", "targets"] if has_inputs else ["targets"], 0)
        for role, shards in tables.items():
            ours = t2t_names.table_name(role, has_inputs, self.has_classes, "shared" in tables)
            self.parts[ours] = [name for _, name in sorted(shards)]
            for feature in self.sizes:
                if ours.startswith((feature, "shared")):
                    self.sizes[feature] = shards[0][0].vocab_size
        if self.has_classes:
            self.sizes["targets"] = stored.shapes[self.parts["targets/classes/bias"][0]][0]

    def _scope(self, names: list[str]) -> str:
        prefix = self._stored.prefix
        if fused := [name for name in names if t2t_names.FUSED.fullmatch(name)]:
            raise UserError(
                f"{prefix} has the fused projections of T2T's 2017 layout, as in {min(fused)}, "
                "which cannot be imported. Train it again, here or with T2T 1.5 or later."
            )
        scopes = collections.Counter(name.partition("/")[0] for name in names)
        scope = scopes.most_common(1)[0][0] if scopes else "nothing"
        if scope not in _MODELS:
            raise UserError(
                f"{prefix} holds the model {scope}. Only {' and '.join(_MODELS)} can be imported."
            )
        return scope

    def correct_hparams(self, hparams: HParams) -> None:
        """Sets the hparams that the variables show more reliably than `hparams.json` does."""
        if "shared" not in self._roles and len(set(self.sizes.values())) == 1:
            hparams.shared_embedding = hparams.shared_embedding_and_softmax_weights = False
        if hparams.pos == "emb":
            tables = [parts[0] for name, parts in self.parts.items() if "/places/" in name]
            hparams.max_positions = self._stored.shapes[tables[0]][0] if tables else 1

    def weights(self) -> LazyArrays:
        return {ours: self._lazy_rows(parts) for ours, parts in self.parts.items()}

    def adam_slots(self) -> LazyArrays:
        """Returns Adam's two moments of every weight, or nothing if any is missing."""
        slots = {}
        for ours, parts in self.parts.items():
            for kind, ending in _ADAM_SLOTS.items():
                names = [f"training/{name}/{ending}" for name in parts]
                if not self._stored.shapes.keys() >= set(names):
                    return {}
                slots[f"{ours}/{kind}"] = self._lazy_rows(names)
        return slots

    def _lazy_rows(self, names: list[str]) -> Callable[[], np.ndarray]:
        return lambda: np.concatenate(list(map(self._stored.read, names)), dtype=np.float32)


def _problem(
    variables: _Variables, hparams: HParams, folder: Path, options: Options
) -> tuple[ProblemHParams, bool]:
    """Returns the features, and whether they come from a registered problem."""
    sizes, has_classes = variables.sizes, variables.has_classes
    folders = [remote.for_reading(options.data_dir)] if options.data_dir else []
    is_declared = registry.parse_problem_name(options.problem or "")[0] in registry.PROBLEMS
    if options.problem and not is_declared:
        _log.info("The problem %s is not registered, and is not needed.", options.problem)
    if options.problem and is_declared and not options.vocab_file:
        problem = registry.problem(options.problem).get_hparams(hparams, [*folders, folder][0])
        if problem.modality.keys() != sizes.keys():
            raise UserError(f"{folder} was not trained on {options.problem}. Drop --problem.")
    else:
        modality = dict.fromkeys(sizes, ModalityType.SYMBOL)
        modality |= {"targets": ModalityType.CLASS_LABEL} if has_classes else {}
        if options.vocab_file:
            encoders = t2t_vocabularies.from_flag(str(options.vocab_file), sizes, has_classes)
        else:
            encoders = t2t_vocabularies.find([*folders, folder], sizes, has_classes)
        problem, is_declared = ProblemHParams(modality, dict(sizes), encoders), False
    t2t_vocabularies.check_sizes(problem.vocabulary, sizes)
    return problem, is_declared


def _target_space_id(slots: LazyArrays, given: int | None, declared: int | None) -> int:
    """Infers or checks the id. Adam's second moment shows which row has had a gradient."""
    used = np.flatnonzero(slots[f"{_TARGET_SPACE}/v"]().any(axis=1)).tolist() if slots else []
    wanted = declared if given is None else given
    if wanted is None and len(used) != 1:
        why = (
            f"it was trained with the ids {used}" if used else "it has no slots of Adam to show it"
        )
        raise UserError(
            f"The checkpoint does not record its problem's target_space_id, and {why}. Give "
            "--target_space_id: 0 unless the problem's hparams set another."
        )
    if wanted is not None and used and wanted not in used:
        raise UserError(
            f"Adam's slots show that the model was trained with target_space_id {used[0]}, not "
            f"{wanted}. Give --target_space_id={used[0]}."
        )
    if wanted is None:
        _log.info("target_space_id is %d, as Adam's slots show.", used[0])
    return used[0] if wanted is None else wanted
