"""Several processes on loopback, each with two virtual devices, against one process."""

import contextlib
import os
import shutil
import socket
import subprocess

import jax
import numpy as np
import pytest
from conftest import TINY_FLAGS, biographies, cli, demo_rows, load, write_rows
from numpy.testing import assert_allclose, assert_array_equal

from das_jax import config as configs
from das_jax import main
from das_jax.inference import folder
from das_jax.support.errors import UserError
from das_jax.training.epochs import Epochs, Lookup
from das_jax.training.hosts import Hosts
from experiments import jobs
from experiments.stress import kills

STATED_SECONDS = 60  # In docs/scale.md.


@contextlib.contextmanager
def two_processes(workdir, flags, second_only=()):
    """A coordinator's address makes the product bind to it, and look for no cluster."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"--coordinator=127.0.0.1:{free.getsockname()[1]}"
    command = [*jobs.PRODUCT, *flags, f"--workdir={workdir}", address, "--processes=2"]
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    with contextlib.ExitStack() as stack:
        processes = []
        for number, more in enumerate([(), second_only]):
            log = stack.enter_context(workdir.with_suffix(f".{number}.log").open("w"))
            own = [*command, *more, f"--process_id={number}"]
            process = subprocess.Popen(own, stdout=log, stderr=log, env=os.environ | devices)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def said(workdir, number):
    return workdir.with_suffix(f".{number}.log").read_text("utf-8")


def finish(workdir, flags):
    with two_processes(workdir, flags) as processes:
        assert [p.wait(240) for p in processes] == [0, 0], said(workdir, 0) + said(workdir, 1)


def assert_same_run(ours, theirs):
    for one, other in zip(*(load(run, "history.json") for run in (ours, theirs)), strict=True):
        assert one == pytest.approx(other, rel=1e-4)
    for split, scores in load(theirs, "metrics.json").items():
        found = load(ours, "metrics.json")[split]
        for name in scores.keys() - {"per_label"}:
            leaves, shape = jax.tree.flatten(scores[name])  # Intervals are nested.
            assert shape.flatten_up_to(found[name]) == pytest.approx(leaves, abs=1e-4), name


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    root = tmp_path_factory.mktemp("alone")
    data = write_rows(root / "rows.jsonl", demo_rows(3))
    # Neither the batch nor the validation split divides by the processes or the devices.
    flags = [*TINY_FLAGS, "--config.optim.batch_size=7", f"--data={data}"]
    assert cli(*flags, f"--workdir={root / 'run'}").returncode == 0
    return flags, root / "run"


@pytest.mark.experiment
def test_two_processes_train_as_one(alone, tmp_path):
    finish(tmp_path / "run", [*alone[0], "--config.optim.micro_batches=2"])
    assert load(tmp_path / "run", "run.json")["devices"] == 4
    assert_same_run(tmp_path / "run", alone[1])
    texts = [row["text"] for row in demo_rows(50)]
    scores = [folder.load(run).predict(texts).scores for run in (tmp_path / "run", alone[1])]
    assert_allclose(*scores, atol=2e-3)
    assert "Epoch 2/2" in said(tmp_path / "run", 0) and "Epoch" not in said(tmp_path / "run", 1)
    assert len(list((tmp_path / "run/tensorboard").iterdir())) == 1


@pytest.mark.experiment
def test_whichever_is_killed_or_stopped_the_other_ends_and_a_restart_finishes(alone, tmp_path):
    run, flags = tmp_path / "run", [*alone[0], "--config.optim.save_minutes=0"]
    for victim, ending in (1, "kill"), (0, "kill"), (1, "terminate"):
        goal = kills.last_checkpoint(run) + 3
        with two_processes(run, flags) as processes:
            kills.wait_until(lambda: kills.last_checkpoint(run) >= goal, processes[0])  # noqa: B023
            getattr(processes[victim], ending)()
            statuses = [process.wait(STATED_SECONDS) for process in processes]
        assert statuses == [143, 143] if ending == "terminate" else all(statuses)
        assert "Traceback" not in said(run, 1 - victim)
    moved = shutil.copytree(run, tmp_path / "moved")
    finish(run, flags)
    assert "Going on from a checkpoint" in said(run, 0)
    assert_same_run(run, alone[1])
    assert cli(*alone[0], f"--workdir={moved}").returncode == 0  # On one device.
    assert_same_run(moved, alone[1])


@pytest.mark.experiment
def test_a_mistake_in_one_process_ends_both_with_its_cause(alone, tmp_path):
    for wrong, cause in ("--config.seed=1", "other 'seed'"), ("--data=none.csv", "does not exist"):
        with two_processes(tmp_path / "run", alone[0], [wrong]) as processes:
            assert [process.wait(STATED_SECONDS) for process in processes] == [1, 1]
        assert cause in said(tmp_path / "run", 0) and cause in said(tmp_path / "run", 1)


@pytest.mark.experiment
@pytest.mark.parametrize("task", ["sequences", "removed words"])
def test_other_tasks_train_as_one_too(tmp_path, task):
    small = "--config.sequences.examples=210", "--config.sequences.length=4"
    (tmp_path / "words.txt").write_text("he\nshe\n")
    flags = {
        "sequences": ["--config=sequence_copy", *small, "--config.sequences.types=9"],
        "removed words": [
            *(f"--data={biographies(tmp_path / 'data')}", f"--forbid={tmp_path / 'words.txt'}"),
            "--config.keywords.method=vmask",  # It trains, on the leader alone.
        ],
    }[task] + TINY_FLAGS
    assert cli(*flags, f"--workdir={tmp_path / 'one'}").returncode == 0
    finish(tmp_path / "two", flags)
    assert_same_run(tmp_path / "two", tmp_path / "one")


def test_the_hosts_shares_make_up_each_batch():
    rng = np.random.default_rng(0)
    bounds = np.append(0, np.cumsum(rng.integers(0, 40, 101)))
    by_token = {"place": Lookup(np.arange(1, bounds[-1] + 1), np.arange(bounds[-1]))}
    optim = configs.resolve(configs.load({"optim.batch_size": 7}), 101).optim

    def epoch(*host):
        return Epochs(bounds, by_token, {"text": np.arange(101)}, optim, 0, 1e4, Hosts(*host))(2)

    seen = []
    for whole, *shares in zip(epoch(), *(epoch(host, 3) for host in range(3)), strict=True):
        assert len({share["place"].shape for share in shares}) == 1
        joined = {name: np.concatenate([share[name] for share in shares]) for name in whole}
        for name, values in whole.items():
            assert_array_equal(joined[name][joined["row"].argsort()][: len(values)], values)
        assert joined["weight"].sum() == whole["weight"].sum()
        real = whole["weight"] > 0
        for text, places in zip(whole["text"][real], whole["place"][real], strict=True):
            assert set(places[places > 0] - 1) <= set(range(bounds[text], bounds[text + 1]))
            assert places.any() == (bounds[text] < bounds[text + 1])
            seen.append(text)
    assert sorted(seen) == list(range(101))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--processes=2"], "need --coordinator"),
        (["--coordinator=127.0.0.1"], "HOST:PORT, or auto"),
        (["--coordinator=127.0.0.1:1", "--processes=2", "--process_id=2"], "0 to N-1"),
    ],
)
def test_flags_that_do_not_fit_together(flags, message):
    with pytest.raises(UserError, match=message):
        main.main(["--config=demo", *flags])
