"""Budgets of time, on a clock that the tests move."""

import itertools
import time
import types
from unittest import mock

import numpy as np
import pytest

from t2t_lite.training import validation
from t2t_lite.training.budget import Budget
from t2t_lite.training.distribution.cluster import Cluster
from t2t_lite.training.distribution.team import Team
from t2t_lite.training.loop import Loop
from t2t_lite.training.progress import Progress
from t2t_lite.training.request import Routine
from t2t_lite.training.step import Outcome


@pytest.fixture
def clock(monkeypatch):
    now = types.SimpleNamespace(seconds=0.0)
    for name in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, name, lambda: now.seconds)
    return now


def simulate(clock, monkeypatch, minutes, eval_seconds, frequency=None, progress=None):
    """Runs the real loop with steps of 0.25 s, after 10 s of start-up."""
    done = types.SimpleNamespace(fractions=[], evaluations=[])

    def step(*_):
        clock.seconds += 0.25
        return Outcome(1.0, 100, 1.0, {})

    def evaluate(_):
        clock.seconds += eval_seconds
        done.evaluations.append(run.progress.step)
        return {"eval_loss": 1.0}

    def learning_rate(now):
        done.fractions.append(now.step / now.last_step)

    run = mock.MagicMock(progress=progress or Progress(), step=step)
    run.learning_rate = learning_rate
    run.steps.return_value = itertools.repeat((None, (0, 1)))
    evaluator = mock.Mock(metrics=["loss"], usable=[0], score_quickly=evaluate, decoded=None)
    evaluator.sample.return_value = [0]
    monkeypatch.setattr(validation, "Evaluator", lambda *_: evaluator)
    budget = Budget(None, minutes, started=0.0)
    budget.resume(run.progress)
    budget.closing_seconds = eval_seconds
    clock.seconds = 10.0
    routine = Routine(frequency)
    checks = validation.Validation(run, budget, routine)
    Loop(run, budget, checks, mock.MagicMock(), routine, Team(Cluster(), {}, 1))()
    return done


@pytest.mark.parametrize(("eval_seconds", "frequency"), [(2, None), (12, None), (4, 10)])
def test_the_command_and_the_schedule_end_with_the_budget(
    clock, monkeypatch, eval_seconds, frequency
):
    done = simulate(clock, monkeypatch, 5, eval_seconds, frequency)
    assert 294 < clock.seconds <= 300
    assert done.fractions[0] < 0.01 and done.fractions[-1] > 0.99
    assert (np.diff(done.fractions) > 0).all()
    assert len(done.evaluations) > 1
    assert len(done.evaluations) * eval_seconds <= 30
    assert done.evaluations[-1] == len(done.fractions)


def test_a_resumed_run_has_the_time_that_was_left(clock, monkeypatch):
    progress = Progress(step=760, targets=76_000, seconds=200, training_seconds=190)
    done = simulate(clock, monkeypatch, 5, 2, progress=progress)
    assert 94 < clock.seconds <= 100
    assert 0.6 < done.fractions[0] < 0.75


def test_a_budget_spent_on_start_up_still_gives_a_model(clock, monkeypatch):
    assert simulate(clock, monkeypatch, 0.01, 2).evaluations == [1]
