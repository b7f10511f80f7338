"""Measures the loop after the first model.

python -m experiments.loop label_errors active_learning comparisons --data=FOLDER
"""

from das_jax.support.errors import reported
from experiments import splits, sweep
from experiments.loop import active_learning, comparisons, label_errors

STUDIES = {
    "label_errors": label_errors.study,
    "active_learning": active_learning.study,
    "comparisons": comparisons.study,
}


def main(arguments: list[str] | None = None) -> None:
    parser = sweep.parser(__doc__, ["legal", "banking77", "cmedtc"])
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args(arguments)
    corpora = {name: splits.load(flags.data, name) for name in flags.sets}
    for name in flags.studies:
        STUDIES[name](corpora, flags).write(flags.out / name)


if __name__ == "__main__":
    with reported():
        main()
