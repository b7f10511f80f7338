"""The checks and the benchmark of a GPU or TPU, in one command.

    python -m experiments.accelerator --data=FOLDER

It trains on the device that JAX finds, and holds the result against the CPU's. Then it times
training at the DAS paper's shape beside PyTorch. FOLDER has `train` and `test`, with long texts.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from das_jax.support.errors import reported
from experiments import jobs, speed, splits, sweep
from experiments.stress import kills
from experiments.tables import Table

_ON_CPU = {"JAX_PLATFORMS": "cpu"}
_MOST_GAP, _MOST_LOSS_GAP = 1e-4, 0.05


def checks(flags: Sequence[str], test: Path, folder: Path) -> list[tuple[str, float, float]]:
    """Each check's name, its measured gap, and the most that passes."""

    def command(name: str, *more: str) -> list[str]:
        return [*jobs.PRODUCT, *flags, *more, f"--workdir={folder / name}"]

    def loss(name: str, *more: str, **environment: str) -> float:
        jobs.timed(command(name, *more), **environment)
        return json.loads((folder / name / "history.json").read_bytes())[-1]["train_loss"]

    def answers(**environment: str) -> list[dict[str, Any]]:
        out = folder / "answers.jsonl"
        jobs.timed(jobs.predict_command("das_jax", folder / "device", test, out), **environment)
        return list(map(json.loads, out.read_bytes().splitlines()))

    expected = loss("cpu", **_ON_CPU)
    losses = {"Training loss": loss("device")}
    losses["The same in bfloat16"] = loss("bfloat16", "--config.optim.precision=bfloat16")
    with subprocess.Popen(command("moved", "--config.optim.save_minutes=0")) as process:
        kills.wait_until(lambda: kills.last_checkpoint(folder / "moved"), process)
        process.terminate()
    losses["The same, stopped and finished on the CPU"] = loss("moved", **_ON_CPU)
    pairs = list(zip(answers(), answers(**_ON_CPU), strict=True))
    gap = max(abs(ours["probability"] - theirs["probability"]) for ours, theirs in pairs)
    changed = sum(ours["prediction"] != theirs["prediction"] for ours, theirs in pairs)
    return [
        *((name, abs(found / expected - 1), _MOST_LOSS_GAP) for name, found in losses.items()),
        ("Probabilities of one model", gap, _MOST_GAP),
        ("Labels that differ", changed, 0),
    ]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("runs/accelerator"))
    parser.add_argument("--no_benchmark", action="store_true", help="It needs PyTorch.")
    parser.add_argument("--no_checks", action="store_true")
    sweep.add_overrides(parser)
    flags = parser.parse_args(arguments)
    corpus, folder = splits.load(flags.data.parent, flags.data.name), flags.out / "scratch"
    shutil.rmtree(folder, ignore_errors=True)
    device = speed.probe(folder / "device_kind", "device_kind")  # This process must not hold it.
    fields = {"data.path": flags.data, "optim.epochs": 2, **dict(flags.overrides)}
    given = [f"--config.{name}={value}" for name, value in fields.items()]
    found = []
    if not flags.no_checks:
        found = checks(given, splits.write(folder / "test.jsonl", corpus.test), folder)
        rows = [[name, f"{gap:.2g}", most, gap <= most] for name, gap, most in found]
        title = f"{device} against the CPU"
        Table(title, ["Check", "Gap", "At most", "Passed"], rows).write(flags.out / "checks")
    if not flags.no_benchmark:
        rates = speed.paper_shape(splits.write(folder / "train.jsonl", corpus.train), folder)
        ours, theirs = speed.best_rates(rates)
        rows = [[who, round(rate)] for who, rate in rates.items()]
        rows.append(["The best of each", f"{ours / theirs:.2f}x"])
        title = f"Training at the paper's shape on {device}"
        Table(title, ["Who", "Texts a second"], rows).write(flags.out / "speed")
    if any(gap > most for _, gap, most in found):
        sys.exit("A check failed.")


if __name__ == "__main__":
    with reported():
        main()
