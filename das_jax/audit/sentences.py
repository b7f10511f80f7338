"""An audit's verdicts in plain words."""

from das_jax.audit import verdicts
from das_jax.audit.forbidden import most_alarming
from das_jax.classifier.results import Record

# Why the texts can clear no list, whatever the trials measure.
DOUBTS = {
    "nothing_matched": "No text holds any of them. Check that the list belongs to this data.",
    "unfamiliar": "Audit them on texts like those that the model was trained on.",
    "insensitive": "The texts that were drawn are too few, or no word changes their answers.",
}
_ON_HIGHLIGHTS = {
    "unfaithful": "should not be believed: its top words matter little more than random ones",
    "partly_faithful": "can be believed only in part: it may miss the words that matter most",
    "faithful": "can be believed on these texts: its top words are the ones that decide the answer",
}
MOSTLY = 0.5  # The share of unfamiliar texts above which the file is of another kind.
_NAMED = 5  # Entries in a sentence.


def in_words(record: Record) -> list[str]:
    """States the verdict on the list, if there is one, and then on the highlights, worst first."""
    highlights = record["highlights"]
    said = _on_list(record["forbidden"], list(highlights)) if record["forbidden"] else []
    if record["unfamiliar"] > MOSTLY:
        said.append(
            f"{record['unfamiliar']:.0%} of these texts are unfamiliar to the model, so this audit "
            "says little about texts of its own kind."
        )
    if any(found["verdict"] == "inconclusive" for found in highlights.values()):
        return [*said, "These texts are too few, or change too little, to judge the highlights."]
    for verdict, words in _ON_HIGHLIGHTS.items():
        said += [
            f"{name.capitalize()} {words}. It scores {max(found['share_of_best'], 0):.0%}, where "
            "a random ranking scores 0 and the best one 100%."
            for name, found in highlights.items()
            if found["verdict"] == verdict
        ]
    return said


def _on_list(listed: Record, highlights: list[str]) -> list[str]:
    reasons = _reasons(listed)
    if verdicts.is_used(listed["verdicts"]):
        return [_on_use(listed, highlights), *reasons]
    if reasons:
        return [" ".join(["Inconclusive: the listed words are not cleared.", *reasons])]
    return [
        "The model does not use the listed words on these texts. Words that stand in for them, "
        "such as first names, were not tested."
    ]


def _reasons(listed: Record) -> list[str]:
    """Says what was left undecided, and why."""
    entries = [e for e in listed["entries"] if e["verdicts"]["attention"] == "inconclusive"]
    few = [e for e in entries if verdicts.texts_tested(e["trials"]) < verdicts.TEXTS_TO_CLEAR]
    said = [DOUBTS[listed["doubt"]]] if listed["doubt"] else []
    if few:
        least = verdicts.TEXTS_TO_CLEAR
        said.append(
            f"Tested on fewer than the {least} different texts that it takes: {_named(few)}."
        )
    if unclear := [entry for entry in entries if entry not in few]:
        said.append(f"Some effect, though no clear use: {_named(unclear)}.")
    elif not few and listed.get("together", {}).get("attention") == "inconclusive":
        said.append("Together they have some effect, though no clear use.")
    return said


def _on_showing(found: verdicts.Verdicts, highlights: list[str]) -> str:
    hiding = [name for name in highlights if found[name] == "used_but_hidden"]
    if len(highlights) == 1:
        return f"{highlights[0]} {'hides' if hiding else 'shows'} it"
    if len(hiding) == 1:
        return f"{hiding[0]} hides it, though {({*highlights} - {*hiding}).pop()} shows it"
    return f"both highlights {'hide' if hiding else 'show'} it"


def _on_use(listed: Record, highlights: list[str]) -> str:
    how = _on_showing(listed["verdicts"], highlights)
    used = [e for e in listed["entries"] if verdicts.is_used(e["verdicts"])]
    worst = [entry for entry in used if entry["verdicts"] == listed["verdicts"]] or used
    others = _named([entry for entry in used if entry not in worst])
    trials = [trial | {"word": _named([e])} for e in worst for trial in e["trials"]]
    trial: Record = most_alarming(trials) if used else listed | {"word": "all of them"}
    texts = f"{trial['tested_rows']:,} text" + "s" * (trial["tested_rows"] > 1)
    change = max(("deleted", "swapped"), key=lambda name: trial.get(name, {}).get("mean", -1))
    where = {
        "found": f"In {texts} from the file",
        "planted": f"In {texts} where it was planted",
        "planted_in_label": f"In {texts} of the label {trial.get('label')} where it was planted",
    }[trial["kind"]]
    return (
        f"The model uses {_named(worst) or 'the listed words together'}, and {how}. {where}, "
        f"{'deleting' if change == 'deleted' else 'swapping'} {trial['word']} moves "
        f"{trial[change]['mean']:.0%} of the probability, and changes "
        f"{trial[change]['changed_answers']:.0%} of the answers."
    ) + f" It also uses {others}." * bool(others)


def _named(entries: list[Record]) -> str:
    words = [*dict.fromkeys(f'"{entry["word"]}"' for entry in entries)]
    return ", ".join(words[:_NAMED]) + f" and {len(words) - _NAMED} more" * (len(words) > _NAMED)
