"""The paper's claims, each as a difference that must be above zero."""

from typing import NamedTuple

from experiments import scoring
from experiments.das import settings
from experiments.das.settings import AS, ATT, DAS, WITHOUT_WB, with_share
from experiments.das.study import Study
from experiments.tables import Interval, Table


class Claim(NamedTuple):
    text: str
    higher: str
    lower: str
    on_tail: bool = False  # The gap in tail F1 less that in macro-F1, not the gap itself.


CLAIMS = (
    Claim("AS is below ATT", ATT, AS),
    Claim("DAS is above ATT", DAS, ATT),
    Claim("DAS is above AS", DAS, AS),
    Claim("DAS gains most on rare labels, over ATT", DAS, ATT, on_tail=True),
    Claim("DAS gains most on rare labels, over AS", DAS, AS, on_tail=True),
    Claim("Label queries help: w/o wb is above AS", WITHOUT_WB, AS),
    Claim("The subtraction helps: DAS is above w/o wb", DAS, WITHOUT_WB),
    *(
        Claim(
            f"DAS needs less data: on a quarter it is above {name.partition('+')[2]}",
            with_share(DAS, 0.25),
            with_share(name, 0.25),
        )
        for name in (ATT, AS)
    ),
    Claim("Control: DAS is above unsupervised label queries", DAS, settings.UNSUPERVISED),
    Claim("Control: DAS is above ATT with logit adjustment", DAS, settings.ADJUSTED),
    Claim("An empty slot helps DAS as released", settings.SLOT, settings.RELEASED),
    Claim("Control: DAS as printed is above mean pooling", settings.PRINTED, "BiLSTM"),
)
METHODS = list(dict.fromkeys(name for claim in CLAIMS for name in (claim.higher, claim.lower)))


def verdict(gap: Interval) -> str:
    return "holds" if gap.low > 0 else "does not hold" if gap.high < 0 else "cannot be told apart"


def table(study: Study) -> Table:
    rows = []
    for claim in (x for x in CLAIMS if {x.higher, x.lower} <= set(study.done)):
        runs = study.predictions(claim.higher), study.predictions(claim.lower)
        gaps = study.judge.gaps(*runs, "macro_f1")
        if claim.on_tail:
            gaps = study.judge.gaps(*runs, "tail_f1") - gaps
        gap = scoring.interval(gaps)
        rows.append([claim.text, " and ".join(str(len(r)) for r in runs), gap, verdict(gap)])
    return Table(f"Claims, {study.name}", ["Claim", "Seeds", "Gap in F1", "Verdict"], rows)
