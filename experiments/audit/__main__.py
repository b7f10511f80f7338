"""Tests the audit.

python -m experiments.audit verdicts --data=FOLDER --sets gender occupation legal
python -m experiments.audit rankings --data=FOLDER --sets legal movies
python -m experiments.audit speed --data=FOLDER --sets legal
"""

from das_jax.support.errors import reported
from experiments import splits, sweep
from experiments.audit import comparison, speed, subjects, verdicts
from experiments.deception import study
from experiments.tables import Table


def main(arguments: list[str] | None = None) -> None:
    parser = sweep.parser(__doc__, ["legal"])
    parser.add_argument("result", choices=["verdicts", "rankings", "speed"])
    parser.add_argument("--no_lime", action="store_true", help="Leave its row out.")
    study.add_flags(parser)
    flags = parser.parse_args(arguments)
    if flags.result != "verdicts":
        make = comparison.job if flags.result == "rankings" else speed.job
        jobs = [make(name, splits.load(flags.data, name), flags) for name in flags.sets]
        for name, done in zip(flags.sets, sweep.run(jobs, flags), strict=True):
            Table(*done.result).write(flags.out / f"audit-{flags.result}-{name}")
        return
    every: list[subjects.Subject] = []
    for name in flags.sets:
        if name in ("gender", "occupation"):
            every += subjects.of_task(study.Study(name, flags))
        else:
            every += subjects.of_planted(subjects.planted(splits.load(flags.data, name)), flags)
    found = sweep.run([verdicts.job(subject, flags) for subject in every], flags)
    for name, table in verdicts.tables(every, [each.result for each in found]).items():
        table.write(flags.out / f"audit-{name}")


if __name__ == "__main__":
    with reported():
        main()
