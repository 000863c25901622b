"""Clusters on loopback: processes where TensorFlow takes part, and else threads."""

import concurrent.futures
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from t2t_lite.data_generators import datagen
from t2t_lite.errors import UserError
from t2t_lite.store.model_dir import ModelDir
from t2t_lite.training.config import RuntimeConfig, TrainConfig
from t2t_lite.training.distribution import channel, rendezvous
from t2t_lite.training.distribution.cluster import Cluster, Task
from t2t_lite.training.distribution.joining import join_cluster
from tests import corpus
from tests.support import (
    FEW_EXPERTS,
    NO_DROPOUT,
    Result,
    assert_refused,
    call,
    command,
    last_checkpoint,
    read_jsonl,
    succeed,
)
from tests.training import shallow

PATIENCE = 240
# Batches of one to six rows, so that a worker sometimes has none.
SMALL = {
    "model": shallow.NAME,
    "hparams_set": "transformer_test",
    "hparams": f"{NO_DROPOUT},{FEW_EXPERTS},num_hidden_layers=1,batch_size=12,max_length=12,"
    "min_length_bucket=3,clip_grad_norm=0.5,optimizer_adam_epsilon=0.1,learning_rate_warmup_steps=5",
}


class Tasks(contextlib.ExitStack):
    def __init__(self, **counts):
        super().__init__()
        with contextlib.ExitStack() as held:

            def address():
                holder = held.enter_context(socket.socket())
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                holder.bind(("127.0.0.1", 0))
                return f"127.0.0.1:{holder.getsockname()[1]}"

            self.jobs = {job: [address() for _ in range(n)] for job, n in counts.items()}
            # Linux lets a task listen on a port that is held like this, and gives it to no other.
            if sys.platform == "linux":
                self.push(held.pop_all())

    def start(self, job, index, **flags):
        config = json.dumps({"cluster": self.jobs, "task": {"type": job, "index": index}})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = os.environ | {"TF_CONFIG": config}
        if flags.get("model") == shallow.NAME:
            flags["t2t_usr_dir"] = shallow.__file__
        process = subprocess.Popen(command("trainer", **flags), env=environment, **pipes)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def name(self, job, index):
        return f"{job} {index} ({self.jobs[job][index]})"


def ended(process):
    out, err = process.communicate(timeout=PATIENCE)
    return Result(process.returncode, out, err)


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, ended(process).err
        time.sleep(0.05)


def assert_same_as_alone(folder, steps, flags):
    alone = folder.with_name("alone")
    succeed(call("trainer", output_dir=alone, train_steps=steps, **flags | {"schedule": "train"}))
    for name, array in last_checkpoint(alone).items():
        np.testing.assert_allclose(last_checkpoint(folder)[name], array, atol=2e-4, err_msg=name)
    logs = [[x for x in read_jsonl(f / "metrics.jsonl") if "loss" in x] for f in (folder, alone)]
    for ours, its in zip(*logs, strict=True):
        assert ours["gradient_norm"] == pytest.approx(its["gradient_norm"], rel=1e-2)
        assert its["gradient_norm"] > 0.5


@pytest.mark.slow
def test_two_workers_without_a_chief_make_the_updates_of_one(data_dir, tmp_path):
    flags = {"data_dir": data_dir, "log_step_count_steps": 5, **SMALL, "model": "transformer_moe"}
    with Tasks(worker=2) as tasks:
        processes = [
            tasks.start("worker", i, output_dir=tmp_path / str(i), train_steps=20, **flags)
            for i in range(2)
        ]
        results = [succeed(ended(process)) for process in processes]
    assert "one of 2 synchronous workers" in results[1].err
    assert not (tmp_path / "1").exists()
    assert_same_as_alone(tmp_path / "0", 20, flags)


@pytest.mark.slow
def test_a_killed_worker_is_named_and_costs_only_the_steps_since_the_checkpoint(data_dir, tmp_path):
    flags = {"data_dir": data_dir, "log_step_count_steps": 10, **SMALL}
    folder = tmp_path / "model"
    with Tasks(chief=1, worker=1) as tasks:

        def start(steps):
            own = {"output_dir": folder, "local_eval_frequency": 10, "train_steps": steps}
            return [tasks.start(job, 0, **own, **flags) for job in ("chief", "worker")]

        chief, worker = start(10**6)
        wait_until(ModelDir(folder).steps, chief)
        worker.kill()
        assert_refused(ended(chief), tasks.name("worker", 0), "died")
        steps = ModelDir(folder).steps()[-1] + 10
        results = [succeed(ended(process)) for process in start(steps)]
    assert "Resuming" in results[0].err
    assert_same_as_alone(folder, steps, flags)


@pytest.mark.slow
def test_the_chiefs_budget_and_automatic_settings_hold_for_all(data_dir, tmp_path):
    flags = {
        "data_dir": data_dir,
        "output_dir": tmp_path,
        "train_minutes": 0.2,
        "hparams": "num_hidden_layers=1,optimizer=adam",
        "schedule": "train",
    }
    with Tasks(master=1, worker=1) as tasks:
        processes = [tasks.start(job, 0, **flags) for job in tasks.jobs]
        chief, worker = (succeed(ended(process)).err for process in processes)
        assert "Chose: " in chief and "Chose: " not in worker
        again = [tasks.start(job, 0, **flags) for job in tasks.jobs]
        chief, _ = (succeed(ended(process)).err for process in again)
        assert "Nothing to do" in chief


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
@pytest.mark.slow
def test_parameter_servers_train_asynchronously_stop_on_a_signal_and_name_the_dead(
    data_dir, tmp_path
):
    hparams = "hidden_size=32,num_hidden_layers=1,batch_size=256,learning_rate_constant=0.01"
    flags = {"data_dir": data_dir, "output_dir": tmp_path, "hparams": hparams}
    flags |= {"log_step_count_steps": 10, "train_steps": 10**6}
    flags["hparams"] += ",learning_rate_schedule=constant"
    metrics = tmp_path / "metrics.jsonl"
    with Tasks(worker=2, ps=2) as tasks:

        def start(**more):
            others = [tasks.start(*task) for task in [("worker", 1), ("ps", 0), ("ps", 1)]]
            return tasks.start("worker", 0, **flags, **more), *others

        processes = start(local_eval_frequency=100)
        wait_until(ModelDir(tmp_path).steps, processes[0])
        processes[2].send_signal(signal.SIGTERM)
        results = list(map(ended, processes))
        assert [result.status for result in results] == [130] * 4, results
        logs, saved = read_jsonl(metrics), ModelDir(tmp_path).steps()[-1]
        assert "Workers: 2; parameter servers: 2" in results[0].err
        assert next(log["eval_loss"] for log in logs if "eval_loss" in log) < logs[0]["loss"] / 2

        processes = start(schedule="train")
        wait_until(lambda: f'"step": {saved // 10 * 10 + 20},' in metrics.read_text(), processes[0])
        processes[3].kill()
        for process in processes[:3]:
            assert_refused(ended(process), tasks.name("ps", 1), "died")
    assert read_jsonl(metrics)[-1]["loss"] < logs[0]["loss"] / 2


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
@pytest.mark.parametrize("servers", [{}, {"ps": 1}], ids=["synchronous", "asynchronous"])
@pytest.mark.slow
def test_a_frozen_worker_is_named(servers, data_dir, tmp_path):
    flags = {"data_dir": data_dir, "output_dir": tmp_path, "schedule": "train", **SMALL}
    flags["model"] = "transformer"  # Its long tracing leaves time to freeze a worker before a step.
    with Tasks(worker=2, **servers) as tasks:
        more = {"peer_timeout_secs": 15, "log_step_count_steps": 1}
        others = [tasks.start("ps", 0) for _ in servers]
        chief, worker = (tasks.start("worker", i, **flags, **more) for i in range(2))
        # With servers, before the first step: TensorFlow then waits with the GIL held.
        wait_until((tmp_path / ("model.json" if servers else "metrics.jsonl")).exists, chief)
        worker.send_signal(signal.SIGSTOP)
        assert_refused(ended(chief), tasks.name("worker", 1), "silent")
        for process in others:
            assert_refused(ended(process), "worker", "Start all tasks again")


@pytest.mark.slow
def test_a_worker_with_other_data_is_named(data_dir, tmp_path):
    datagen.generate(corpus.TextFiles(corpus.files(tmp_path, 300)), tmp_path / "data")
    with Tasks(worker=2) as tasks:
        folders = enumerate([data_dir, tmp_path / "data"])
        processes = [
            tasks.start("worker", i, data_dir=d, output_dir=tmp_path / "m") for i, d in folders
        ]
        assert_refused(ended(processes[0]), tasks.name("worker", 1), "other data")
        assert_refused(ended(processes[1]), "other data")
    assert not (tmp_path / "m").exists()


@pytest.mark.slow
def test_a_worker_that_cannot_read_its_data_has_the_chief_save(data_dir, tmp_path):
    copy, folder = shutil.copytree(data_dir, tmp_path / "data"), tmp_path / "model"
    flags = {"output_dir": folder, "schedule": "train", "log_step_count_steps": 1, **SMALL}
    with Tasks(worker=2) as tasks:
        chief, worker = (
            tasks.start("worker", i, data_dir=d, **flags) for i, d in enumerate([data_dir, copy])
        )
        wait_until((folder / "metrics.jsonl").exists, chief)
        shutil.rmtree(copy)
        assert_refused(ended(chief), tasks.name("worker", 1), "No such file")
        assert_refused(ended(worker), "No such file")
    assert ModelDir(folder).steps() == [read_jsonl(folder / "metrics.jsonl")[-1]["step"]]


def errors_of_threads(tasks, take_part, numbers):
    """Calls `take_part(cluster)` in a thread for each of these workers. Each must fail."""
    members = tuple(Task("worker", *numbered) for numbered in enumerate(tasks.jobs["worker"]))
    with tasks, concurrent.futures.ThreadPoolExecutor(len(members)) as threads:
        futures = [threads.submit(take_part, Cluster(members, members[n])) for n in numbers]
        errors = [future.exception(PATIENCE) for future in futures]
    assert all(isinstance(error, UserError) for error in errors), errors
    return list(map(str, errors))


def join(cluster, **flags):
    with join_cluster(cluster, TrainConfig(data_dir="", output_dir="", **flags)):
        pass


def test_workers_that_disagree_are_all_told_who_and_on_what(monkeypatch):
    monkeypatch.setattr(channel, "_GRACE_SECONDS", PATIENCE)

    def take_part(cluster):
        join(cluster, random_seed=[1, 1, 7][cluster.own.number])

    tasks = Tasks(worker=3)
    for error in errors_of_threads(tasks, take_part, range(3)):
        assert f"{tasks.name('worker', 2)} disagrees on --random_seed: it has '7'" in error


@pytest.mark.parametrize("absent", [0, 2])
def test_a_task_that_never_starts_is_named(absent, monkeypatch):
    # The chief's time runs out only once the task that does start has arrived.
    accept, waits = rendezvous.accept, iter([PATIENCE, 0.1])
    monkeypatch.setattr(
        rendezvous, "accept", lambda server, _: accept(server, time.monotonic() + next(waits))
    )

    def take_part(cluster):
        join(cluster, peer_timeout_secs=PATIENCE if absent else 0.1)

    tasks = Tasks(worker=3)
    for error in errors_of_threads(tasks, take_part, sorted({0, 1, 2} - {absent}, reverse=True)):
        assert f"Nothing was heard from {tasks.name('worker', absent)}" in error


def test_parameter_servers_refuse_to_promise_determinism():
    with Tasks(worker=1, ps=1) as tasks, pytest.raises(UserError, match="Drop --deterministic"):
        members = tuple(Task(job, 0, addresses[0]) for job, addresses in tasks.jobs.items())
        join(Cluster(members, members[0]), runtime=RuntimeConfig(deterministic=True))


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("{cluster: 1}", "not JSON"),
        ('{"cluster": {"worker": ["a:1", "b:1"]}}', "not JSON"),
        ('{"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}', "worker 1"),
        ('{"cluster": {"worker": ["a", "b:1"]}, "task": {"type": "worker"}}', "host:port"),
        ('{"cluster": {"worker": ["a:1", "a:1"]}, "task": {"type": "worker"}}', "twice"),
        ('{"cluster": {"evaluator": ["a:1"]}, "task": {"type": "evaluator"}}', "evaluator"),
        ('{"cluster": {"ps": ["a:1"]}, "task": {"type": "ps"}}', "needs a worker"),
    ],
)
def test_a_bad_tf_config_is_refused(config, words, data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config)
    assert_refused(call("trainer", data_dir=data_dir, output_dir=tmp_path), words)


def test_tasks_that_find_different_devices_are_told():
    def take_part(cluster):
        with channel.ControlChannel(cluster, {}, PATIENCE) as control:
            control.agree("the GPUs", cluster.own.number + 1)

    for error in errors_of_threads(Tasks(worker=2), take_part, range(2)):
        assert re.search(r"worker 1 .* on the GPUs: it has 2, .* has 1", error)


def test_a_port_that_is_taken_is_named(data_dir, monkeypatch):
    tasks = Tasks(worker=2)
    config = {"cluster": tasks.jobs, "task": {"type": "worker", "index": 1}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    with tasks, socket.create_server(("127.0.0.1", int(tasks.jobs["worker"][1].split(":")[1]))):
        assert_refused(call("trainer", data_dir=data_dir), tasks.name("worker", 1), "port")


def test_each_machine_gets_its_command():
    flags = "--data_dir='my data; $HOME' --train_minutes=5"
    result = succeed(call("make_tf_configs", masters="a:1, b:1", ps="[::1]:2", trainer_flags=flags))
    cluster = {"worker": ["a:1", "b:1"], "ps": ["[::1]:2"]}
    tasks = [("worker", 0), ("worker", 1), ("ps", 0)]
    for line, (job, index) in zip(result.out.splitlines(), tasks, strict=True):
        variable, *words = shlex.split(line)
        config = json.loads(variable.removeprefix("TF_CONFIG="))
        assert config == {"cluster": cluster, "task": {"type": job, "index": index}}
        assert words == ["t2t-trainer", "--data_dir=my data; $HOME", "--train_minutes=5"]
    assert_refused(call("make_tf_configs", masters="a:1,b"), "'b'", "host:port")
