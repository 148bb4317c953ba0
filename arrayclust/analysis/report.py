"""A table of results, as text, as HTML and as a data frame."""

import html
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

_WIDTH = 100


class Shown(NamedTuple):
    """A column as text."""

    title: str
    cells: list[str]
    left: bool = False


class Report(ABC):
    """Named columns of equal length."""

    _columns: dict[str, np.ndarray]

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self._columns)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            raise KeyError(f"There is no column {name!r}; the columns are {self.columns}.")
        return self._columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def to_dict(self) -> dict[str, np.ndarray]:
        """The columns by name, from which any data frame can be made.

        Returns
        -------
        dict of ndarray
        """
        return {name: values.copy() for name, values in self._columns.items()}

    def to_pandas(self) -> "pd.DataFrame":
        """The whole table as a pandas frame. That of `describe` is indexed by cluster.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas as pd

        return pd.DataFrame(self._columns)

    @abstractmethod
    def _shown(self) -> tuple[str, list[Shown]]:
        """A heading, and the columns to print. The first names the rows."""

    def __repr__(self) -> str:
        heading, columns = self._shown()
        names, *others = map(_padded, columns)
        blocks = [names]
        for column in others:
            if blocks[-1] is not names and len(blocks[-1][0]) + 2 + len(column[0]) > _WIDTH:
                blocks.append(names)
            blocks[-1] = [f"{line}  {cell}" for line, cell in zip(blocks[-1], column, strict=True)]
        return "\n\n".join([heading, *("\n".join(map(str.rstrip, block)) for block in blocks)])

    def _repr_html_(self) -> str:
        heading, columns = self._shown()
        rows = zip(*([column.title, *column.cells] for column in columns), strict=True)
        sides = ["left" if column.left else "right" for column in columns]

        def line(tag: str, cells: tuple[str, ...]) -> str:
            parts = (
                f'<{tag} style="text-align:{side};white-space:nowrap">{_escaped(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{_escaped(heading)}</p><table>'
            f"<thead>{line('th', next(rows))}</thead>"
            f"<tbody>{''.join(line('td', row) for row in rows)}</tbody></table></div>"
        )


def _padded(column: Shown) -> list[str]:
    cells = [" ".join(cell.splitlines()) for cell in (column.title, *column.cells)]
    width = max(map(len, cells))
    return [cell.ljust(width) if column.left else cell.rjust(width) for cell in cells]


def _escaped(text: str) -> str:
    # Notebooks typeset what lies between two dollar signs, unless a tag cuts them off.
    return html.escape(text).replace("$", "<span>$</span>").replace("\n", "<br>")
