"""Reruns the tables and figures of "Learning to Deceive".

python -m experiments.deception classification --data=FOLDER
python -m experiments.deception sequences figures --sets flip copy reverse
"""

from das_jax.support.errors import UserError, reported
from experiments import sweep
from experiments.deception import figures, score_tables, settings
from experiments.deception.settings import BILSTM, VECTORS
from experiments.deception.study import Study, add_flags

RESULTS = ("classification", "sequences", "figures")


def main(arguments: list[str] | None = None) -> None:
    tasks = [*settings.CLASSIFICATION, *settings.SEQUENCES]
    parser = sweep.parser(__doc__, tasks)
    parser.add_argument("results", nargs="+", choices=[*RESULTS, "all"])
    add_flags(parser)
    flags = parser.parse_args(arguments)
    if unknown := set(flags.sets) - set(tasks):
        raise UserError(f"There is no task {unknown.pop()!r}. Choose from {', '.join(tasks)}.")
    classification, sequences, drawn = (bool({r, "all"} & set(flags.results)) for r in RESULTS)
    texts, pairs = (
        [Study(name, flags) for name in flags.sets if name in kind]
        for kind in (settings.CLASSIFICATION, settings.SEQUENCES)
    )

    cells = [(study, *row) for study in texts * classification for row in study.rows]
    cells += [(study, *row) for study in pairs * sequences for row in study.rows]
    plotted = (VECTORS, BILSTM)
    cells += [(s, m, setting) for s in texts[:drawn] for m in plotted for setting in figures.NORMS]
    jobs = [study.job(m, setting, seed) for study, m, setting in cells for seed in study.seeds(m)]
    jobs += [study.job(*run) for study in pairs * drawn for run in figures.MAPS.values()]
    sweep.run(jobs, flags)

    for study in texts * classification:
        score_tables.classification(study).write(study.path("classification"))
    for study in pairs * sequences:
        score_tables.sequences(study).write(study.path("sequences"))
    if drawn and texts:
        figures.norms(texts[0], plotted, flags.out / "norms.png")
    if drawn and pairs:
        figures.heat_maps(pairs, flags.out / "heat_maps.png")


if __name__ == "__main__":
    with reported():
        main()
