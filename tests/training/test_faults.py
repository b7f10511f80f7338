"""A run that is stopped, killed or damaged ends as one that was not, or says what is wrong."""

import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
from conftest import ROOT, TINY_FLAGS, demo_rows, load, write_rows

from das_jax import config as configs
from das_jax.cli import train
from das_jax.support.errors import Stopped, UserError
from das_jax.training import checkpoints, loop, run_folder
from experiments import jobs
from experiments.stress import kills

# TensorStore's, after a failed read or write.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

OPTIM = configs.resolve(configs.load({"optim.epochs": 2}), 2).optim


def toy(folder, stop_at=None):
    """Two epochs of 40 steps, on random numbers that a lost or a repeated step would change."""

    def batches(epoch):
        for step, target in enumerate(np.random.default_rng(epoch).random((40, 2), np.float32)):
            if (epoch, step) == stop_at:
                os.kill(os.getpid(), signal.SIGTERM)
            yield {"weight": np.ones(2, np.float32), "target": target}

    def loss(params, batch, keys):
        return {"all": (params["x"].mean() - batch["target"]) ** 2}

    start = {"x": np.random.default_rng(0).random(5000, np.float32)}
    params, history = loop.train(
        loop.Task(loss, batches, lambda _: {}, 80, 40), start, OPTIM, 0, folder
    )
    return params["x"].tobytes(), history


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """Checkpoint 1 is from the end of the first epoch, and 2 from inside the second."""
    folder = tmp_path_factory.mktemp("stopped")
    with pytest.raises(Stopped):
        toy(folder, stop_at=(2, 35))
    return folder, toy(None)


def test_sigterm_saves_inside_an_epoch(stopped, tmp_path, capsys):
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert toy(shutil.copytree(stopped[0], tmp_path / "run")) == stopped[1]
    done = float(capsys.readouterr().out.split("from a checkpoint at ")[1].split()[0])
    assert 1 < done < 2


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def every_array_file(damage):
    return lambda step: [damage(file) for file in step.glob("arrays/**/d/*")]


def miscount(step):
    path = step / "history/metadata"
    path.write_text(path.read_text().replace('"batches": ', '"batches": 1'))


DAMAGE = {
    "flipped": every_array_file(flip),
    "emptied": every_array_file(lambda file: file.write_bytes(b"")),
    "miscounted": miscount,
    "no arrays": lambda step: shutil.rmtree(step / "arrays"),
    "all garbage": lambda step: [x.write_bytes(b"\0{") for x in step.rglob("*") if x.is_file()],
    "hollow": lambda step: (shutil.rmtree(step), step.mkdir()),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(stopped, tmp_path, capsys, damage):
    folder = shutil.copytree(stopped[0], tmp_path / "run")
    damage(folder / "checkpoints/2")
    assert toy(folder) == stopped[1]
    assert "from a checkpoint at 1.00 epochs" in capsys.readouterr().out


def test_with_no_sound_checkpoint_nothing_is_thrown_away(stopped, tmp_path):
    folder = shutil.copytree(stopped[0], tmp_path / "run")
    for step in (folder / "checkpoints").iterdir():
        DAMAGE["flipped"](step)
    with pytest.raises(UserError, match=r"No checkpoint in .* can be read.*remove it"):
        toy(folder)
    assert kills.last_checkpoint(folder) == 2


def test_a_full_disk_is_an_error_and_keeps_the_last_checkpoint(stopped, tmp_path):
    folder, usual = (
        shutil.copytree(stopped[0], tmp_path / "run"),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, usual[1]))  # Writes past it fail.
    try:
        with pytest.raises(UserError, match="free disk space"):
            toy(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert toy(folder) == stopped[1]


@pytest.mark.experiment
def test_a_run_resumes_only_as_itself(config, tmp_path, monkeypatch):
    save = checkpoints.Checkpoints.save

    def stop_inside_the_second_epoch(self, notes, arrays):
        save(self, notes, arrays)
        if notes["history"] and notes["batches"] == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints.Checkpoints, "save", stop_inside_the_second_epoch)
        train.train(configs.load(config, {"optim.save_minutes": 0}), tmp_path / "stopped")
    for field, value in ("optim.batch_size", 8), ("optim.precision", "bfloat16"):
        with pytest.raises(UserError, match=f"unfinished run with other '{field}'"):
            train.train(configs.load(config, {field: value}), tmp_path / "stopped")
    other = write_rows(tmp_path / "other.jsonl", demo_rows(4)[1:])
    with pytest.raises(UserError, match="unfinished run with other data"):
        train.train(configs.load(config, {"data.path": other}), tmp_path / "stopped")
    (tmp_path / "stopped/.0123abcd-model").mkdir()  # As a kill leaves a draft.
    resumed, whole = (train.train(config, tmp_path / name) for name in ("stopped", "whole"))
    assert kills.results_of(resumed) == kills.results_of(whole)
    assert {x.name for x in resumed.iterdir()} == {x.name for x in whole.iterdir()}


def test_bad_input_leaves_no_folder(config, tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        train.train(configs.load(config, {"keywords.file": "none.csv"}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/stored/*/unfinished")), ids=lambda path: path.parent.name
)
@pytest.mark.experiment
def test_unfinished_runs_of_earlier_releases_go_on(path, tmp_path, capsys):
    folder = shutil.copytree(path, tmp_path / "run")
    train.train(configs.load(load(path, "config.json")), folder)
    assert "Epoch 1/" not in capsys.readouterr().out
    for ours, theirs in zip(load(folder, "history.json"), load(path, "expected.json"), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3)


def test_every_run_format_has_an_unfinished_run():
    versions = {
        load(path, "run.json")["format_version"] for path in ROOT.glob("tests/stored/*/unfinished")
    }
    assert versions == set(range(1, run_folder.FORMAT_VERSION + 1))


@pytest.fixture
def flags(config):
    often = "--config.optim.save_minutes=0", "--config.optim.batch_size=8"
    return [*TINY_FLAGS, *often, f"--data={config.data.path}"]


@pytest.mark.experiment
def test_a_run_that_is_killed_again_and_again_ends_the_same(flags, tmp_path):
    assert kills.run(flags, 4, tmp_path)["same"]


@pytest.mark.experiment
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda n: n.name)
def test_a_signal_ends_the_command_with_one_line(flags, tmp_path, number):
    command = [*jobs.PRODUCT, *flags, f"--workdir={tmp_path / 'run'}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        kills.wait_until(lambda: kills.last_checkpoint(tmp_path / "run"), process)
        process.send_signal(number)
        assert process.wait(30) == 128 + number
        assert process.stderr.read().splitlines() == [
            "das-jax: stopped. Training goes on when its command is repeated."
        ]


def test_an_earlier_releases_command_resumes_its_run_though_the_preset_has_changed(
    tmp_path, capsys
):
    path = ROOT / "tests/stored/run-format-3-transformer/unfinished"
    folder = shutil.copytree(path, tmp_path / "run")
    train.train(configs.load(load(path, "config.json"), {"model.dropout_kind": "element"}), folder)
    assert "Epoch 1/" not in capsys.readouterr().out
    assert load(folder, "config.json")["model"]["dropout_kind"] == "channel"


def test_an_earlier_releases_run_keeps_the_defaults_that_it_began_with(tmp_path, capsys):
    folder = shutil.copytree(ROOT / "tests/stored/run-format-3/unfinished", tmp_path / "run")
    fields = configs.flatten(load(folder, "config.json"))
    began = {name: fields.pop(name) for name in ("model.encoder", "model.pooling")}
    assert list(began.values()) == ["conv", "das"]
    with pytest.raises(UserError, match=r"unfinished run with other .*model\.encoder"):
        train.train(configs.load(fields, {"model.encoder": "bilstm"}), folder)
    train.train(configs.load(fields), folder)
    assert "Epoch 1/" not in capsys.readouterr().out
    assert began.items() <= configs.flatten(load(folder, "config.json")).items()
