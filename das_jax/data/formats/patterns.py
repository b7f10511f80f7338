"""Which columns of a delimited file hold labels or codes, and so where a row's text must lie."""

from collections.abc import Sequence
from typing import NamedTuple

from das_jax.data.formats import dialects, headers
from das_jax.data.formats.dialects import Dialect

_MOST_MENDED_COLUMNS = 8


class Pattern(NamedTuple):
    """What the first rows look like, by which a badly quoted one is put right."""

    dialect: Dialect
    size: int
    text: int | None  # The one column of free text, if all others hold labels or codes.
    labels: dict[int, set[str]]
    codes: dict[int, set[str]]  # Their shapes.

    @classmethod
    def of(cls, body: list[Sequence[str]], size: int | None, dialect: Dialect) -> "Pattern":
        """Finds the pattern of rows with `size` columns, or with as many as they seem to have."""
        if dialect.separator == dialects.ONE_COLUMN:
            return cls(dialect, 1, 0, {}, {})
        widths = [len(cells) for cells in body]
        commonest = headers.usual(widths) or 1
        even = widths.count(commonest) >= 0.9 * len(widths)
        prose = all(cells[-1][:1] == " " for cells in body) or dialect.separator == " "
        sizes = [size] if size else [commonest] if even and not prose else range(2, commonest + 1)
        # If every row has a cell too many, it is a column with no name and no part of the text.
        if not (size and set(widths) == {commonest} and commonest > size and not prose):
            for each in (x for x in sizes if 1 < x <= _MOST_MENDED_COLUMNS):
                found = [cls._with_text(body, each, text, dialect) for text in range(each)]
                if sound := [x for x in found if len(x.labels | x.codes) == each - 1]:
                    return min(
                        sound, key=lambda x: (sum(map(len, x.labels.values())), -x._variety(body))
                    )
        return cls._with_text(body, size or commonest, None, dialect)

    @classmethod
    def _with_text(
        cls, body: list[Sequence[str]], size: int, text: int | None, dialect: Dialect
    ) -> "Pattern":
        bare = cls(dialect, size, text, {}, {})
        rows = [cells for cells in map(bare._joined, body) if len(cells) == size]
        columns = {at: headers.column(rows, at) for at in range(size) if at != text}
        labels = {at: x for at, values in columns.items() if (x := headers.labels_in(values))}
        codes = {at: x for at, values in columns.items() if (x := headers.code_shapes(values))}
        return bare._replace(labels=labels, codes=codes)

    def _variety(self, body: list[Sequence[str]]) -> int:
        return sum(map(len, set(headers.column(list(map(self._joined, body)), self.text or 0))))

    def _joined(self, cells: Sequence[str]) -> Sequence[str]:
        if self.text is None or len(cells) <= self.size:
            return cells
        end = self.text + len(cells) - self.size + 1
        separator = self.dialect.separator + " " * self.dialect.padded
        return [*cells[: self.text], separator.join(cells[self.text : end]), *cells[end:]]

    def fits(self, cells: Sequence[str], neighbour: Sequence[str] = ()) -> bool:
        """Whether a row's labels and codes are like the first rows', or equal a `neighbour`'s."""
        return len(cells) == self.size and all(
            cells[at].strip() in self.labels.get(at, ())
            or headers.shape(cells[at]) in self.codes.get(at, ())
            or cells[at : at + 1] == neighbour[at : at + 1]
            for at in self.labels | self.codes
        )

    def aligned(self, cells: Sequence[str], previous: Sequence[str] = ()) -> Sequence[str]:
        """Rejoins a text that unquoted separators have split, if the other cells bear that out."""
        if (joined := self._joined(cells)) is cells:
            return cells
        label_first = (self.size, self.text) == (2, 1)  # Then it needs no bearing out.
        extra = self.text != self.size - 1 and self.fits(cells[: self.size])  # After the label.
        return joined if label_first or (self.fits(joined, previous) and not extra) else cells

    def are_wide(self, lines: list[str]) -> bool:
        """Whether most lines that quotation marks have tied together have a row's cells."""
        sizes = [len(self._joined(self.dialect.split(line))) for line in lines if line.strip()]
        return sizes.count(self.size) >= 0.8 * len(sizes)

    def are_rows(self, lines: list[str], neighbour: Sequence[str]) -> bool:
        """Whether such lines also have a row's labels and codes."""
        rows = (self._joined(self.dialect.split(line)) for line in lines if line.strip())
        fitting = [self.fits(cells, neighbour) for cells in rows]
        return 2 * sum(fitting) > len(fitting) and self.are_wide(lines)
