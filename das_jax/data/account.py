"""How a file was read, and what became of each of its rows."""

import dataclasses
from collections.abc import Mapping, Sequence

_PLACES_SHOWN = 5


@dataclasses.dataclass
class Tally:
    """A number of rows, with the places of the first few."""

    count: int = 0
    first: list[str] = dataclasses.field(default_factory=list)

    def add(self, place: str) -> None:
        """Counts one more."""
        self.count += 1
        if self.count <= _PLACES_SHOWN:
            self.first.append(place)


@dataclasses.dataclass
class Account:
    """What a reader records during one pass over a file."""

    name: str
    how: list[str] = dataclasses.field(default_factory=list)  # Such as the format and separator.
    remarks: list[str] = dataclasses.field(default_factory=list)  # Sentences.
    rows: int = 0  # Those that the reader gave.
    skipped: dict[str, Tally] = dataclasses.field(default_factory=dict)  # Those that it did not.
    noted: dict[str, Tally] = dataclasses.field(default_factory=dict)

    def skip(self, why: str, place: str) -> None:
        """Records a row that holds no data."""
        self.skipped.setdefault(why, Tally()).add(place)

    def note(self, what: str, place: str) -> None:
        """Records a row that is read, but deserves a look."""
        self.noted.setdefault(what, Tally()).add(place)

    def lines(self, dropped: Mapping[str, Sequence[str]] | None = None) -> list[str]:
        """Words the account. `dropped` has the places of the given rows that were not kept."""
        later = {why: Tally(len(x), [*x[:_PLACES_SHOWN]]) for why, x in (dropped or {}).items()}
        read = self.rows + sum(tally.count for tally in self.skipped.values())
        kept = self.rows - sum(tally.count for tally in later.values())
        counts = f"{read:,} rows read, {kept:,} kept, {read - kept:,} left out"
        return [
            f"{self.name}: {', '.join(self.how)}. {counts}.",
            *(self._line(f"Left out ({why})", x) for why, x in (self.skipped | later).items()),
            *(self._line(what, tally) for what, tally in self.noted.items()),
            *(f"  {remark}" for remark in self.remarks),
        ]

    def _line(self, title: str, tally: Tally) -> str:
        places = [place.removeprefix(self.name).lstrip(", /\\") for place in tally.first]
        more = "; …" * (tally.count > len(places))
        return f"  {title}: {tally.count:,} ({'; '.join(places)}{more})."
