"""Tests the audit.

python -m experiments.audit verdicts --data=FOLDER --sets banking77 gender legal
python -m experiments.audit rankings --data=FOLDER --sets legal movies
"""

from das_jax.support.errors import reported
from experiments import splits, sweep
from experiments.audit import comparison, subjects, verdicts
from experiments.tables import Table


def main(arguments: list[str] | None = None) -> None:
    parser = sweep.parser(__doc__, ["legal"])
    parser.add_argument("result", choices=["verdicts", "rankings"])
    parser.add_argument("--no_lime", action="store_true", help="Leave its row out.")
    parser.add_argument(
        "--encoders", nargs="+", choices=subjects.ENCODERS, default=subjects.ENCODERS
    )
    parser.add_argument("--seeds", type=int, default=1, help="How many, for the verdicts.")
    parser.add_argument("--first_seed", type=int, default=1, help="The rules were set on seed 0.")
    sweep.add_overrides(parser)
    flags = parser.parse_args(arguments)
    if flags.result == "rankings":
        jobs = [comparison.job(name, splits.load(flags.data, name), flags) for name in flags.sets]
        for name, done in zip(flags.sets, sweep.run(jobs, flags), strict=True):
            Table(*done.result).write(flags.out / f"audit-{flags.result}-{name}")
        return
    every = [subject for name in flags.sets for subject in subjects.of_set(name, flags)]
    found = sweep.run([verdicts.job(subject, flags) for subject in every], flags)
    for name, table in verdicts.tables([line for each in found for line in each.result]).items():
        table.write(flags.out / f"audit-{name}")


if __name__ == "__main__":
    with reported():
        main()
