"""The base of every result, and how results are written as text and as JSON."""

import dataclasses
import html
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    import pandas as pd

# Keyword arguments for a dataclass field that stays out of `to_dict()` and the default display:
# `history: History = field(metadata=HIDDEN)`.
HIDDEN = {"hidden": True}


class Result:
    """Subclass as `@dataclass(frozen=True, repr=False)`, and override `__str__` for prose.

    Add `eq=False` where a field is an array. Arrays are exposed read-only.
    """

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if hasattr(value, "setflags"):
                object.__setattr__(self, name, view := value.view())
                view.setflags(write=False)

    def to_dict(self) -> dict[str, Any]:
        """The result's fields, as values that strict JSON can hold.

        Returns
        -------
        dict
        """
        return {name: plain(value) for name, value in self._shown().items()}

    def _shown(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {f.name: getattr(self, f.name) for f in fields if not f.metadata.get("hidden")}

    def __str__(self) -> str:
        rows = [f"  {name}: {format_number(value)}" for name, value in self._shown().items()]
        return "\n".join([type(self).__name__, *rows])

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        # The classes keep a notebook from typesetting a user's dollar signs as mathematics.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(str(self))}</pre>'


class Tabular:
    """Gives `to_frame` to a class that defines `_columns`. Its docstring says what they are."""

    # The column that labels the rows, if any does.
    _index: ClassVar[str | None] = None

    def _columns(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def to_frame(self) -> "pd.DataFrame":
        """The table that this result holds.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas as pd

        frame = pd.DataFrame(self._columns())
        return frame if self._index is None else frame.set_index(self._index)


class PrintableInt(int):
    """An int that prints in scientific form once it has too many digits for Python to print."""

    def __repr__(self) -> str:
        return str(plain(int(self)))

    def __format__(self, spec: str) -> str:
        return format(int(self), spec) if abs(self) < 10**300 else repr(self)


def plain(value: Any) -> Any:
    """A value as lists, dicts, text and numbers.

    JSON has no infinity or NaN, so they become "inf", "-inf" and None. An int of over 300 digits,
    which few readers can parse, becomes text such as "8.144e47007", rounded up.
    """
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int):
        return int(value) if abs(value) < 10**300 else _scientific(value, 10)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if value != value else f"{value:g}"
    if isinstance(value, Result):
        return value.to_dict()
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return plain(value.to_dict()) if hasattr(value, "to_dict") else repr(value)


def format_number(value: Any) -> str:
    """A number for people to read. A huge int is rounded up to four figures."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"{value:,}" if abs(value) < 10**15 else _scientific(value, 4)


def _scientific(value: int, figures: int) -> str:
    dropped = int(math.log10(abs(value))) - figures + 1
    leading = str(-(-abs(value) // 10**dropped))
    sign = "-" if value < 0 else ""
    return f"{sign}{leading[0]}.{leading[1:figures]}e{dropped + len(leading) - 1}"


def at_least(probability: float) -> str:
    """A guaranteed probability as a percentage, rounded down so that the text is also true."""
    decimals = 1 if probability < 0.999 else 4
    scale = 10**decimals
    return f"{math.floor(round(100 * min(probability, 0.999999) * scale, 8)) / scale:g}%"


def in_full(value: float) -> str:
    """A number with every digit that it has, for a limit that rounding could make untrue."""
    return repr(float(value)).removesuffix(".0")


def paragraphs(*texts: str) -> str:
    """The texts that are not empty, each wrapped for a terminal. Tables pass through whole."""
    # A file's name must stay in one piece.
    wrapper = textwrap.TextWrapper(
        96, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(text if "\n" in text else wrapper.fill(text) for text in texts if text)


def text_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Aligned columns: the first to the left, the rest to the right."""
    cells = [list(header), *([format_number(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )
