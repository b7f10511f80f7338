"""Draws many training files from real data, and checks each run's promise on fresh rows.

python -m experiments.promises --data=FOLDER
"""

from collections.abc import Sequence

from das_jax.support.errors import reported
from experiments import sweep
from experiments.promises import draws, validity


def main(arguments: Sequence[str] | None = None) -> None:
    parser = sweep.parser(__doc__, ("banking77", "cmedtc", "clinc150"))
    parser.add_argument("--long_sets", nargs="+", default=["legal"], help="For grouped rows.")
    parser.add_argument("--kinds", nargs="+", default=list(draws.KINDS), choices=draws.KINDS)
    parser.add_argument("--rows", nargs="+", type=int, default=[300, 600, 1000, 2000, 5000])
    parser.add_argument("--draws", type=int, default=5, help="For each kind and size.")
    parser.add_argument("--fresh", type=int, default=2500, help="The rows that check a run.")
    parser.add_argument("--first_seed", type=int, default=0)
    sweep.add_overrides(parser)
    flags = parser.parse_args(arguments)
    results = [done.result for done in sweep.run(validity.jobs(flags), flags)]
    validity.table(results).write(flags.out / "promises")


if __name__ == "__main__":
    with reported():
        main()
