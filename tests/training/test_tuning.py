import collections
import math
import shlex
import subprocess
import threading
import time
from unittest import mock

import numpy as np
import optuna
import pytest

from t2t_lite import registry
from t2t_lite.hparams import HParams
from t2t_lite.store.model_dir import ModelDir
from t2t_lite.training import trainer
from t2t_lite.training.state import DivergedError
from t2t_lite.training.tuning import study
from t2t_lite.training.tuning.ranges import SearchSpace
from t2t_lite.training.tuning.tuner import RangedHParams, tune
from tests import corpus
from tests.support import TINY, assert_refused, call, command, read_jsonl, succeed

RATES = "learning_rate_constant=0.0001..1:log"
BRIEFLY = {"hparams_set": "transformer_lite", "hparams": f"{TINY},batch_size=128", "train_steps": 8}


def test_each_kind_and_scale_samples_its_distribution():
    ranges = SearchSpace()
    ranges.set_categorical("kind", ["a", None, [1, 2]])
    ranges.set_discrete("size", [8, 2, 4], ranges.LOG_SCALE)
    ranges.set_int("count", 1, 3)
    ranges.set_float("pinned", 0, 1)
    ranges.fix_select_params(HParams(pinned=0.5))
    for scale in (1, 2, 3):
        ranges.set_float(f"scale_{scale}", 0.01, 1.0, scale)
    search = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    drawn = collections.defaultdict(list)
    for _ in range(400):
        for name, value in ranges.suggest(search.ask()).items():
            drawn[name].append(value)
    assert set(map(str, drawn["kind"])) == {"a", "None", "[1, 2]"}
    assert [set(drawn[x]) for x in ("size", "count", "pinned")] == [{2, 4, 8}, {1, 2, 3}, {0.5}]
    medians = [np.median(drawn[f"scale_{scale}"]) for scale in (1, 2, 3)]
    np.testing.assert_allclose(medians, [0.505, 0.1, 0.91], atol=0.06)


def test_a_name_set_again_warns_and_cannot_change_its_kind(caplog):
    ranges = RangedHParams()
    ranges.set_int("depth", 1, 2)
    ranges.set_int("depth", 1, 3)
    assert "depth is set again" in caplog.text
    with pytest.raises(ValueError, match=r"depth is int\. It cannot become float"):
        ranges.set_float("depth", 1, 2)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({}, "nothing to search"),
        ({"ranges": "dropout=0.1..0.1"}, "nothing to search"),
        ({"ranges": "dropout=[]"}, "dropout is empty"),
        ({"ranges": "dropout=0.3..0.1"}, "least first"),
        ({"ranges": "dropout=0..0.1:log"}, "above 0"),
        ({"ranges": "dropout=0..2"}, "below 1"),
        ({"ranges": "dropout=0.1"}, "Cannot read the range"),
        ({"ranges": "dropuot=[0,0.1]"}, "Did you mean dropout"),
        ({"ranges": "optimizer=[adam,moun]"}, "Did you mean muon"),
        ({"ranges": "optimizer=adam..muon"}, "not a number"),
        ({"ranges": "hidden_size=[8,16]"}, "a value in --hparams"),
        ({"hparams_range": "transformer_range"}, "transformer_lite_range"),
    ],
)
def test_a_range_that_cannot_be_searched_is_refused_before_any_trial(flags, words, tmp_path):
    places = {"data_dir": tmp_path / "data", "output_dir": tmp_path / "study"}
    assert_refused(call("tune", **places, **BRIEFLY, **flags), words)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def fake_trials(monkeypatch):
    """Fakes training. The loss is lowest at a learning rate of 0.001, and diverges above 0.3."""
    runs = []

    def train(data_dir, folder, hparams, on_evaluation, **flags):
        runs.append(folder.name)
        rate = registry.hparams("transformer_lite").parse(hparams).learning_rate_constant
        if rate > 0.3:
            raise DivergedError("NaN")
        for quarter in (1, 2, 3, 4):
            scores = {"eval_loss": abs(math.log10(rate / 0.001)) + 1 / quarter}
            ModelDir(folder).append_metrics({"step": quarter, **scores})
            on_evaluation(quarter / 4, scores)

    monkeypatch.setattr(trainer, "train", train)
    return runs


def test_the_search_improves_prunes_and_survives_divergence(fake_trials, tmp_path):
    folder = tmp_path / "what? 100%"
    trials = tune("data", folder, ranges=RATES, max_trials=30, **BRIEFLY)
    assert {trial.outcome for trial in trials} == {"complete", "pruned", "diverged"}
    assert 0.0005 < trials[0].hparams["learning_rate_constant"] < 0.002
    pruned = next(trial for trial in trials if trial.outcome == "pruned")
    assert len(read_jsonl(pruned.output_dir / "metrics.jsonl")) < 4
    assert tune("data", folder, ranges=RATES, max_trials=30, **BRIEFLY) == trials
    assert len(fake_trials) == 30
    assert (folder / "study.db").stat().st_size


def test_a_budget_in_minutes_counts_earlier_commands(fake_trials, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "time", mock.Mock(time=lambda: 60.0 * len(fake_trials)))
    assert len(tune("data", tmp_path, ranges=RATES, max_minutes=3.5, **BRIEFLY)) == 3
    assert len(tune("data", tmp_path, ranges=RATES, max_minutes=5, **BRIEFLY)) == 5


def test_a_trial_that_ends_while_another_process_looks_is_not_taken_for_abandoned(
    tmp_path, monkeypatch
):
    first, second = (study.Study(tmp_path, {}, False, 0) for _ in range(2))
    started, may_end, is_locked = threading.Event(), threading.Event(), study.locks.is_locked

    def run():
        with first.next_trial(1, math.inf) as trial:
            started.set()
            may_end.wait()
            first.finish(trial, {}, "complete", 1.0)

    def is_locked_a_moment_later(folder):
        may_end.set()
        thread.join(0.5)  # It must not be able to end meanwhile.
        return is_locked(folder)

    (thread := threading.Thread(target=run)).start()
    started.wait()
    monkeypatch.setattr(study.locks, "is_locked", is_locked_a_moment_later)
    with second.next_trial(1, math.inf) as trial:
        assert trial is None
    thread.join()
    assert [trial.outcome for trial in second.finished()] == ["complete"]
    for each in (first, second):
        each.close()


def test_datagen_cannot_change_the_data_between_trials(tmp_path):
    pair = corpus.files(tmp_path, 5)
    files, results = {"train_inputs": pair.inputs, "train_targets": pair.targets}, []
    (data := tmp_path / "data").mkdir()

    def train(*_, **__):  # It takes no lock of its own.
        results.append(call("datagen", data_dir=data, vocab_type="character", **files))
        raise DivergedError("NaN")

    with mock.patch.object(trainer, "train", train):
        tune(data, tmp_path / "study", ranges=RATES, max_trials=1, **BRIEFLY)
    assert_refused(results[0], data, "is reading")


def test_a_study_is_not_resumed_with_other_settings(fake_trials, tmp_path):
    flags = {"data_dir": "data", "output_dir": tmp_path, "autotune_max_trials": 2, **BRIEFLY}
    succeed(call("tune", ranges=RATES, **flags))
    assert_refused(call("tune", ranges=RATES.replace("..1", "..2"), **flags), "the range of learn")
    assert_refused(call("tune", ranges=RATES, **flags | {"train_steps": 9}), "--train_steps: 8")


def test_ranges_name_the_hparams_of_the_model_that_will_be_trained(fake_trials, data_dir, tmp_path):
    flags = {"data_dir": data_dir, "autotune_max_trials": 1, "train_steps": 8}
    refused = call("tune", output_dir=tmp_path, model="resnet", ranges="num_heads=[2,4]", **flags)
    assert_refused(refused, "num_heads")
    succeed(call("tune", output_dir=tmp_path, ranges="num_heads=[2,4]", **flags))


@pytest.mark.slow
def test_a_mistake_in_the_first_trial_can_be_corrected(data_dir, tmp_path):
    flags = {"output_dir": tmp_path, "autotune_max_trials": 2, "ranges": "max_length=[1,2]"}
    assert_refused(call("tune", data_dir=tmp_path / "nothing", **flags, **BRIEFLY), "nothing")
    long_name = {"autotune_objective": "metrics-text_files/targets/accuracy"}
    result = succeed(call("tune", data_dir=data_dir, **flags, **BRIEFLY, **long_name))
    assert result.out.split()[:2] == ["trial", *long_name.values()]
    assert "failed: " in result.out.splitlines()[2]


@pytest.mark.slow
def test_a_killed_search_is_finished_by_two_processes_and_its_command_works(data_dir, tmp_path):
    flags = {"data_dir": data_dir, "output_dir": tmp_path, "autotune_max_trials": 3, **BRIEFLY}
    flags |= {"ranges": "learning_rate_constant=0.01..0.03"}
    with subprocess.Popen(command("tune", **flags), stderr=subprocess.DEVNULL) as process:
        while not ModelDir(tmp_path / "trial-000").steps() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    out = succeed(call("tune", autotune_parallel_trials=2, **flags)).out.splitlines()
    assert sorted((row.split()[0], row.split()[-1]) for row in out[1:4]) == [
        (str(number), "complete") for number in range(3)
    ]
    steps = [
        x["step"] for x in read_jsonl(tmp_path / "trial-000/metrics.jsonl") if "eval_loss" in x
    ]
    assert steps == [2, 4, 6, 8]
    succeed(call("trainer", *shlex.split(out[-1])[1:]))
    score = read_jsonl(tmp_path / "best" / "metrics.jsonl")[-1]["eval_loss"]
    assert score == pytest.approx(float(out[1].split()[1]), abs=2e-3)
