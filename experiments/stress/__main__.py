"""Measures the product at full size and under faults.

    python -m experiments.stress [train predict serve kills] --data=FILE_OR_FOLDER

The data gives the real texts that rows are generated from, and is what `kills` trains on.
"""

import argparse
import functools
from pathlib import Path
from typing import Any

from das_jax import config as configs
from das_jax.data.corpus import load_corpus
from das_jax.support.errors import reported
from experiments import sweep
from experiments.stress import clients, kills, rows
from experiments.tables import Table


class Stress:
    def __init__(self, flags: argparse.Namespace) -> None:
        corpus = load_corpus(configs.load({"data.path": flags.data}))
        self.flags, self.real = flags, list(corpus.train + corpus.valid)
        self.folder = flags.out / "runs" / sweep.code_version()

    def _trained(self, count: int) -> dict[str, Any]:
        work = functools.partial(rows.train, self.real, count)
        return sweep.remembered(self.folder / f"train-{count}", work)

    @property
    def _model(self) -> Path:
        self._trained(self.flags.train_rows[0])
        return self.folder / f"train-{self.flags.train_rows[0]}" / "run"

    def train(self) -> Table:
        header = ["Rows", "Labels", "Gini", "Mean tokens", "Time, s", "Peak memory, MB"]
        lines = []
        for count in self.flags.train_rows:
            run = self._trained(count)
            shape = run["labels"], round(run["gini"], 2), round(run["mean_tokens"])
            lines.append([count, *shape, round(run["seconds"]), round(run["megabytes"])])
        return Table("`train` for one epoch (generated rows)", header, lines)

    def predict(self) -> Table:
        lines = []
        for count in self.flags.predict_rows:
            work = functools.partial(rows.predict, self.real, count, self._model)
            run = sweep.remembered(self.folder / f"predict-{count}", work)
            lines.append([count, round(run["seconds"]), round(run["megabytes"])])
        return Table("`predict` (generated rows)", ["Rows", "Time, s", "Peak memory, MB"], lines)

    def serve(self) -> Table:
        texts = [example.text for example in self.real]
        found = clients.run(self._model, texts, self.flags.requests, self.flags.clients)
        memory = ", ".join(f"{value:.0f}" for value in found.pop("megabytes"))
        header = [*map(str.capitalize, found), "MB after each tenth"]
        return Table("`serve`", header, [[*map(round, found.values()), memory]])

    def kills(self) -> Table:
        flags = [f"--data={self.flags.data}", "--config.optim.save_minutes=0.001"]
        found = kills.run(flags, self.flags.kills, self.folder / "kills")
        return Table("SIGKILL, by moment", list(map(str.capitalize, found)), [list(found.values())])


def main(arguments: list[str] | None = None) -> None:
    parts = ["train", "predict", "serve", "kills"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="All of them by default.")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("runs/stress"))
    parser.add_argument("--train_rows", type=int, nargs="+", default=[180_000, 1_800_000])
    parser.add_argument("--predict_rows", type=int, nargs="+", default=[100_000, 1_000_000])
    for name, default in ("requests", 10_000), ("clients", 32), ("kills", 20):
        parser.add_argument(f"--{name}", type=int, default=default)
    flags = parser.parse_args(arguments)
    if unknown := set(flags.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(parts)}")
    stress = Stress(flags)
    for part in flags.parts or parts:
        getattr(stress, part)().write(flags.out / part)


if __name__ == "__main__":
    with reported():
        main()
