"""A command loses no work, leaves no draft, and shows private data to nobody else."""

import os
import re
import signal
import subprocess
import sys
import time

import pytest
from conftest import TINY_FLAGS, demo_rows, write_lines, write_rows

from das_jax import main
from das_jax.cli import flags, outputs, process
from das_jax.support import errors, limits, store
from das_jax.support.errors import UserError

posix = pytest.mark.skipif(os.name != "posix", reason="It needs POSIX modes, signals or limits")


@pytest.fixture
def predict(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "in.csv", demo_rows(100))
    return ["predict", f"--model={trained}", "--data=in.csv"]


def test_out_replaces_only_the_commands_own_unedited_output(predict, tmp_path):
    out = tmp_path / "out.jsonl"
    for _ in range(2):
        main.main([*predict, "--out=out.jsonl"])
    own = out.read_bytes()
    with pytest.raises(UserError, match=r"das-jax explain.*--overwrite"):
        main.main(["explain", *predict[1:], "--out=out.jsonl"])
    for content in b"my notes", own.replace(b'"abstain":false', b'"abstain":true ', 1) + b"\n":
        out.write_bytes(content)
        with pytest.raises(UserError, match=r"out\.jsonl exists.*--overwrite"):
            main.main([*predict, "--out=out.jsonl"])
        assert out.read_bytes() == content
    main.main([*predict, "--out=out.jsonl", "--overwrite"])
    assert out.read_bytes() == own
    with pytest.raises(UserError, match="would overwrite the input"):
        main.main([*predict, "--out=in.csv", "--overwrite"])


def test_a_failed_gate_owns_its_output_and_a_failed_command_does_not(tmp_path):
    out = tmp_path / "a.json"
    with pytest.raises(SystemExit), outputs.claimed(out, "audit", overwrite=False):
        out.write_text("a verdict")
        sys.exit(2)
    with outputs.claimed(out, "audit", overwrite=False):
        pass
    out.write_text("my own notes")
    with pytest.raises(SystemExit), outputs.claimed(out, "audit", overwrite=True):
        sys.exit(1)
    with pytest.raises(UserError), outputs.claimed(out, "audit", overwrite=False):
        pass


@posix
@pytest.mark.experiment
def test_outputs_of_an_owner_only_input_are_owner_only(predict, tmp_path, capsys, request):
    usual = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(usual))
    main.main([*predict, "--out=old.csv"])
    assert (tmp_path / "old.csv").stat().st_mode & 0o777 == 0o644
    write_rows(tmp_path / "in.csv", demo_rows(8)).chmod(0o600)
    main.main([*predict, "--out=old.csv"])
    main.main([*predict, "--out=new/a.xlsx"])
    words = write_lines(tmp_path / "words.txt", ["wallet"])
    main.main(["--data=in.csv", "--forbid=words.txt", "--config.deception.weight=1", *TINY_FLAGS])
    assert "deception.weight is set to 0" in capsys.readouterr().out
    assert (tmp_path / "runs/in/model/weights.safetensors").exists()
    assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == [words]
    assert os.umask(0o022) == 0o022


def python(code, first="", **options):
    imports = "import sys, pathlib; from das_jax import main; from das_jax.data import writers"
    program = f"{first}\n{imports}\ndef work(_):\n {code}\nmain.main = work\nmain.run()"
    return subprocess.Popen(
        [sys.executable, "-c", program], stderr=subprocess.PIPE, text=True, **options
    )


@posix
@pytest.mark.parametrize(("rows", "room"), [(1, 3000), (1, 5000), (9000, 20_000)])
def test_a_full_disk_during_a_workbook_gets_one_line(tmp_path, rows, room):
    code = (
        f"import resource, xlsxwriter; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}));"
        f"writers.write_records(pathlib.Path('{tmp_path}/a.xlsx'), lambda: dict(a=''), "
        f"[dict(a='text')] * {rows})"
    )
    said = python(code, env=os.environ | {"TMPDIR": str(tmp_path)}).communicate()[1]
    assert re.fullmatch("das-jax: .*free disk space.\n", said)
    assert list(tmp_path.iterdir()) == []


@posix
def test_a_closed_terminal_leaves_no_draft(tmp_path):
    code = (
        "import itertools; "
        f"writers.write_records(pathlib.Path('{tmp_path}/a.csv'), lambda: dict(a=''), "
        "itertools.repeat(dict(a='text')))"
    )
    running = python(code, first="import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)")
    while running.poll() is None and not any(tmp_path.iterdir()):
        time.sleep(0.01)
    running.send_signal(signal.SIGHUP)
    assert (running.communicate()[1], running.returncode) == ("das-jax: stopped.\n", 129)
    assert list(tmp_path.iterdir()) == []


@posix
def test_nohup_is_respected(request):
    usual = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, usual))
    with errors.reported():
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


@posix
def test_a_closed_pipe_is_not_blamed_on_the_disk():
    reading, writing = os.pipe()
    os.close(reading)
    running = python("print('a line')", stdout=writing)
    os.close(writing)
    assert re.fullmatch("das-jax: stopped.*closed the pipe.\n", running.communicate()[1])
    assert running.returncode == 141


def test_a_store_is_not_shared_with_other_code(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_PACKAGE", tmp_path)
    monkeypatch.setattr(store, "code_digest", store.code_digest.__wrapped__)
    shared, made = store.Store(tmp_path / "store"), []
    for run, code in enumerate(["a = 1", "a = 1", "a = 2"]):
        (tmp_path / "tokens.py").write_text(code)
        made.append(shared.entry("tokens", lambda run=run: iter([{"by": run}]))["by"])
    assert made == [0, 0, 2]


def test_the_compilation_cache_keeps_what_was_used_last(tmp_path, monkeypatch):
    monkeypatch.setenv("DAS_JAX_CACHE", str(tmp_path))
    monkeypatch.setattr(limits, "COMPILED_BYTES", 25_000)
    for name, times in ("old", (1, 1)), ("used", (9, 2)), ("older", (0, 0)), ("new", (5, 5)):
        os.utime(write_lines(tmp_path / "compiled" / name, ["x" * 10_000]), times)
    with monkeypatch.context() as patch:
        patch.setattr("jax.config", unset := type("Config", (dict,), {})())
        unset.values, unset.update = {"jax_compilation_cache_dir": None}, unset.__setitem__
        process.use_compilation_cache()
    assert {path.name for path in (tmp_path / "compiled").iterdir()} == {"used", "new"}


def test_rows_has_no_upper_limit():
    arguments = ["audit", "--model=m", "--data=d", "--out=o.json", "--rows=1000000"]
    assert flags.parse(arguments)[1]["rows"] == 1_000_000
