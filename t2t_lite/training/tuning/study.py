"""An Optuna study in SQLite, which several processes may share, and which survives a kill.

The process that runs a trial locks its folder. So a running trial whose lock is free has lost its
process, and is the next to be resumed.
"""

import contextlib
import dataclasses
import math
import sqlite3
import statistics
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from t2t_lite import extras
from t2t_lite.errors import UserError
from t2t_lite.store import locks

_NAME = "t2t-tune"
_RANDOM_TRIALS = 6
_UNPRUNED_TRIALS = 4
_KEPT_PERCENT = 65  # A high learning rate is behind at half time, so the median would prune it.
QUARTERS = 4


@dataclasses.dataclass(frozen=True)
class Trial:
    """One training run of a search.

    Attributes:
        number: Its index. Trial 0 has the hparams as they were given.
        hparams: The hparams that it changed.
        outcome: `complete`, `pruned`, `diverged`, or `failed:` with the reason.
        score: Its best dev score, if it has one.
        output_dir: Its model directory.
    """

    number: int
    hparams: dict[str, Any]
    outcome: str
    score: float | None
    output_dir: Path


class Study:
    """Creates the study in `folder`, or opens it if it was created with the same `settings`."""

    def __init__(
        self, folder: Path, settings: Mapping[str, str], maximize: bool, seed: int
    ) -> None:
        self._optuna = optuna = extras.require("optuna", "tune", "Tuning")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._folder, self._seed = folder, seed
        self._worst = -math.inf if maximize else math.inf
        folder.mkdir(parents=True, exist_ok=True)
        with locks.directory_lock(folder):
            # The name goes to the driver as it is, since a URL would read a ? or % in it.
            self._storage = optuna.storages.RDBStorage(
                "sqlite:///study.db", engine_kwargs={"creator": lambda: _connect(folder)}
            )
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=_NAME,
                direction="maximize" if maximize else "minimize",
                pruner=optuna.pruners.PercentilePruner(
                    _KEPT_PERCENT, n_startup_trials=_UNPRUNED_TRIALS, n_warmup_steps=QUARTERS // 2
                ),
                load_if_exists=True,
            )
            if not any(trial.state.is_finished() for trial in self._study.trials):
                self._store_settings(settings)
        stored = self._study.user_attrs["terms"]
        for name in sorted(stored.keys() | settings.keys()):
            if stored.get(name) != settings.get(name):
                raise UserError(
                    f"The study in {folder} has {name}: {stored.get(name, 'none')}, and not "
                    f"{settings.get(name, 'none')}. Choose a new --output_dir."
                )

    def _store_settings(self, settings: Mapping[str, str]) -> None:
        """Stores the settings. They may still change while trial 0 has written nothing."""
        is_used = locks.is_locked(self.folder_of(0)) or (self.folder_of(0) / "model.json").exists()
        if not is_used or "terms" not in self._study.user_attrs:
            self._study.set_user_attr("terms", dict(settings))

    def folder_of(self, number: int) -> Path:
        return self._folder / f"trial-{number:03d}"

    @contextlib.contextmanager
    def next_trial(self, max_trials: float, seconds: float) -> Iterator[Any]:
        """Yields an Optuna trial, locked for this process, or None once the budget is spent."""
        with contextlib.ExitStack() as stack:
            with locks.directory_lock(self._folder):
                trial = self._abandoned_trial() or self._new_trial(max_trials, seconds)
                if trial:
                    stack.enter_context(locks.lock_directory(self.folder_of(trial.number), "trial"))
                    trial.set_user_attr("started", time.time())
                    self._study.sampler = self._optuna.samplers.TPESampler(
                        n_startup_trials=_RANDOM_TRIALS,
                        seed=(self._seed * 1_000_003 + trial.number) % 2**32,
                        constant_liar=True,
                    )
            yield trial

    def _abandoned_trial(self) -> Any:
        study = self._storage.get_study_id_from_name(_NAME)
        for trial in self._study.trials:
            if not trial.state.is_finished() and not locks.is_locked(self.folder_of(trial.number)):
                key = self._storage.get_trial_id_from_study_id_trial_number(study, trial.number)
                return self._optuna.trial.Trial(self._study, key)
        return None

    def _new_trial(self, max_trials: float, seconds: float) -> Any:
        trials = self._study.trials
        spans = sorted(t.user_attrs["span"] for t in trials if "span" in t.user_attrs)
        typical = statistics.median([end - start for start, end in spans] or [0])
        spent = reached = 0.0
        for start, end in spans:  # Overlapping trials count once.
            spent, reached = spent + max(end - max(start, reached), 0), max(end, reached)
        return (
            self._study.ask() if len(trials) < max_trials and spent + typical <= seconds else None
        )

    def finish(self, trial: Any, hparams: dict, outcome: str, score: float | None) -> None:
        """Records a result. A failed trial gets the worst score, so that the sampler avoids it."""
        trial.set_user_attr("result", {"hparams": hparams, "outcome": outcome, "score": score})
        trial.set_user_attr("span", [trial.user_attrs["started"], time.time()])
        # Without the lock, another process could list it as running, and then find it abandoned.
        with locks.directory_lock(self._folder):
            if outcome == "pruned":
                self._study.tell(trial, state=self._optuna.trial.TrialState.PRUNED)
            else:
                self._study.tell(trial, self._worst if outcome != "complete" else score)

    def finished(self) -> list[Trial]:
        """Lists the finished trials: the complete ones first, from the best down."""
        trials = [
            Trial(t.number, **t.user_attrs["result"], output_dir=self.folder_of(t.number))
            for t in self._study.trials
            if t.state.is_finished()
        ]
        sign = math.copysign(1, self._worst)

        def rank(trial: Trial) -> tuple[bool, float]:
            score = self._worst if trial.score is None else trial.score
            return trial.outcome != "complete", sign * score

        return sorted(trials, key=rank)

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()


def _connect(folder: Path) -> Any:
    return sqlite3.connect(folder / "study.db", timeout=60, check_same_thread=False)
