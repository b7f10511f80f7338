"""A grid of config overrides and seeds, scored on the validation split.

python -m experiments.grid --data=FOLDER --sets legal --config=small \\
    --grid model.pooling=att,das optim.learning_rate=0.003,0.01 --seeds=3
"""

import itertools

import numpy as np

from das_jax import config as configs
from das_jax.support.errors import UserError, reported
from experiments import cells, splits, sweep
from experiments.tables import Spread, Table


def main(arguments: list[str] | None = None) -> None:
    parser = sweep.parser(__doc__, ["legal"])
    parser.add_argument("--config", help="A preset or a config file.")
    parser.add_argument("--grid", nargs="+", default=[], metavar="FIELD=A,B")
    parser.add_argument("--seeds", type=int, default=1)
    flags = parser.parse_args(arguments)
    if wrong := [axis for axis in flags.grid if "=" not in axis]:
        raise UserError(f"--grid has {wrong[0]!r}. Write each axis as FIELD=A,B.")
    axes = {field: values.split(",") for field, values in (a.split("=", 1) for a in flags.grid)}
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    corpora = {name: splits.load(flags.data, name) for name in flags.sets}
    places = list(itertools.product(corpora, points))
    jobs = [
        cells.job(
            f"{name}: {cells.described(point | {'seed': seed})}",
            corpora[name],
            configs.load(flags.config, point | {"seed": seed}),
        )
        for name, point in places
        for seed in range(flags.seeds)
    ]
    done, rows = iter(sweep.run(jobs, flags)), []
    for name, point in places:
        runs = [each.result for each in itertools.islice(done, flags.seeds)]
        f1 = Spread.of([100 * run["valid_macro_f1"] for run in runs])
        means = (round(np.mean([run[key] for run in runs])) for key in ("epoch", "seconds"))
        rows.append([name, *point.values(), f1, *means])
    header = ["Data", *axes, "Valid macro-F1", "Epoch kept", "Seconds"]
    Table("Grid", header, rows).write(flags.out / "grid")


if __name__ == "__main__":
    with reported():
        main()
