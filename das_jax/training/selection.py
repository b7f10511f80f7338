"""Which epoch's parameters a run keeps."""

from collections.abc import Mapping

History = list[dict[str, float]]  # One entry an epoch.

TOLERANCE = 0.02  # The accuracy that low attention mass may cost.


def best_epoch(history: History, rule: str) -> int:
    """The epoch, from 1, that the rule `optim.keep` chooses."""
    return contenders(history, rule)[0]


def contenders(history: History, rule: str) -> list[int]:
    """The best epoch so far, then those that later epochs could yet make the best."""
    if rule == "macro_f1" and "valid_macro_f1" in history[-1]:
        return [int(max(history, key=lambda e: (e["valid_macro_f1"], -e["valid_loss"]))["epoch"])]
    if rule != "low_mass" or "valid_attention_mass" not in history[-1]:
        return [len(history)]
    qualified = [entry for entry in history if qualifies(entry, history)]
    if not qualified:
        return [int(max(history, key=lambda entry: entry["valid_accuracy"])["epoch"])]
    # A better epoch raises the bar, and the next lowest mass that still clears it takes over.
    front: History = []
    for entry in sorted(qualified, key=lambda e: (e["valid_attention_mass"], -e["valid_accuracy"])):
        if not front or entry["valid_accuracy"] > front[-1]["valid_accuracy"]:
            front.append(entry)
    return [int(entry["epoch"]) for entry in front]


def qualifies(entry: Mapping[str, float], history: History) -> bool:
    """Whether an epoch is nearly as accurate as the reference run, or else as its run's best."""
    best = max(each["valid_accuracy"] for each in history)
    bar = entry.get("valid_reference_accuracy", best) - TOLERANCE
    return entry["valid_accuracy"] >= bar - 1e-9


def fell_short(history: History, rule: str) -> bool:
    """Whether no epoch came near the reference, so that the most accurate one was kept."""
    measured = rule == "low_mass" and "valid_attention_mass" in history[-1]
    return measured and not any(qualifies(entry, history) for entry in history)
