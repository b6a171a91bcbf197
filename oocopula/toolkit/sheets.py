"""The rows of a text, workbook or Parquet file, and pandas frames of its columns."""

import contextlib
import csv
import datetime
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

import chardet
import pandas as pd
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from oocopula.toolkit import checks
from oocopula.toolkit.cells import TEXT, as_floats, is_missing, is_number

MAX_ROWS, MAX_LINE, _BLOCK, _TOP = 10**8, 2**22, 2**21, 100
_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "cp932", "gbk"
_NULLS = "", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "#DIV/0!", "#VALUE!", "#NUM!"
Row = Sequence[str]
Wanted = dict[int, bool]  # the places of columns, and whether each is expected to be plain numbers


class Sheet:
    """One way to see a file as rows. This is a sheet of a workbook, which holds them all."""

    def __init__(self, path: Path, rows: list[Row], title: str = "", separator: str = "") -> None:
        self.separator, self.units = separator, list[str]()
        self.path, self.title, self.top, self._rows = path, title, rows[:_TOP], rows
        self.name = f"{path}, sheet {title!r}" if title else str(path)

    def read(self, skip: int, width: int, wanted: Wanted) -> pd.DataFrame:
        """The rows after `skip` that hold anything, by their numbers: text, or else floats."""
        return self._frame(self._rows[skip:], skip + 1, width, wanted)

    def _frame(self, rows: list[Row], first: int, width: int, wanted: Wanted) -> pd.DataFrame:
        cells = {}
        for number, row in enumerate(rows, first):
            if "".join(row[width:]).strip():
                reason = f"it has {len(row)} cells but the header has {width}"
                raise ValueError(f"{self.name}, row {number}: {reason}; quote any with a separator")
            if "".join(row).strip():
                cells[number] = [row[j].strip() if j < len(row) else "" for j in wanted]
        return pd.DataFrame(list(cells.values()), pd.Index(list(cells), int), list(wanted), TEXT)


class _Text(Sheet):
    def __init__(self, path: Path, content: bytes | None, encoding: str, separator: str) -> None:
        self._open = partial(_open, path, content, encoding)
        self._split = partial(csv.reader, delimiter=separator, skipinitialspace=True)
        super().__init__(path, [], separator=separator)
        self._saved_at = path.stat().st_mtime_ns if content is None else None
        # Under the wrong separator, a long line is one cell that is over the csv module's limit.
        with self._open() as stream, contextlib.suppress(csv.Error):
            self.top.extend(islice(self._split(io.StringIO(self._block(stream))), _TOP))

    def _block(self, stream: Any) -> str:
        text = stream.read(_BLOCK) + stream.readline(MAX_LINE)
        if len(text) == _BLOCK + MAX_LINE:
            raise ValueError(f"{self.name} has a line of over {MAX_LINE:,} characters")
        return text

    def read(self, skip: int, width: int, wanted: Wanted) -> pd.DataFrame:
        if self._saved_at and self._saved_at != self.path.stat().st_mtime_ns:
            raise ValueError(f"{self.name} changed while it was being read")
        try:
            return pd.concat(list(self._blocks(skip, width, wanted)) or [pd.DataFrame()])
        except pa.ArrowInvalid:
            return self.read(skip, width, dict.fromkeys(wanted, False))

    def _blocks(self, skip: int, width: int, wanted: Wanted) -> Iterator[pd.DataFrame]:
        with self._open() as stream:
            first = len(list(islice(self._split(stream), skip))) + 1
            while text := self._block(stream):
                if text.isspace():
                    first += text.count("\n")
                elif (block := self._regular(text, width, wanted)) is not None:
                    block.index, first = block.index + first, first + len(block)
                    yield block
                else:
                    rows = list(self._irregular(text, stream, first))
                    block, first = self._frame(rows, first, width, wanted), first + len(rows)
                    floats = {j: as_floats(block.pop(j)) for j, plain in wanted.items() if plain}
                    yield block.join(pd.DataFrame(floats, block.index, dtype="float64[pyarrow]"))
                if first > MAX_ROWS + _TOP:
                    raise ValueError(f"{self.name} is over the limit of {MAX_ROWS:,} rows")

    def _regular(self, text: str, width: int, wanted: Wanted) -> pd.DataFrame | None:
        """A block by Arrow's fast parser, if each line is a filled row of the header's width."""
        content, names = text.encode().removesuffix(b"\n") + b"\n\n", list(map(str, range(width)))
        types = {names[j]: pa.float64() if plain else pa.string() for j, plain in wanted.items()}
        try:
            table = read_csv(
                pa.BufferReader(content),
                ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
                ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                ConvertOptions(column_types=types, include_columns=list(types), null_values=_NULLS),
            )
        except pa.ArrowInvalid:
            return None
        # An empty line was added, which a quotation that is still open takes in like any other.
        if '"' in text and (len(table) != content.count(b"\n") or f'{self.separator} "' in text):
            return None
        block = table[:-1].to_pandas(types_mapper=pd.ArrowDtype)
        has_blanks = all((c == "" if c.dtype == TEXT else c.isna()).any() for _, c in block.items())
        if has_blanks and re.search(f'\n[{self.separator}" \t]*\n', f"\n{text}"):
            return None
        return block.set_axis(list(wanted), axis=1)

    def _irregular(self, text: str, rest: Any, number: int) -> Iterator[Row]:
        """Rows that are short, long or on several lines. The last may run on into `rest`."""
        lines, copy = tee(chain(io.StringIO(text), iter(partial(rest.readline, MAX_LINE), "")))
        reader, last = self._split(lines), text.count("\n", 0, -1)
        try:
            while (start := reader.line_num) <= last:
                row, spanned = next(reader), list(islice(copy, reader.line_num - start))
                if len(spanned) > 1:
                    self._check_quotation(spanned)
                number += 1
                yield row
        except csv.Error:
            raise ValueError(
                f'{self.name}, row {number}: a quotation mark (") opens a cell that takes in the '
                "rows below it; remove the mark, or close the quotation"
            ) from None

    def _check_quotation(self, lines: list[str]) -> None:
        """It must end, and may not start in a whole row and take in another like it."""
        width = max(len(next(self._split(lines, strict=True))), 2)
        first, *others = (line.split(self.separator) for line in lines)
        for other in (cells for cells in others if len(cells) == len(first) >= width):
            pairs = zip(first, other, strict=True)
            if all(
                is_number(a) == is_number(b) or is_missing(a) or is_missing(b) for a, b in pairs
            ):
                raise csv.Error


@contextlib.contextmanager
def _open(path: Path, content: bytes | None, encoding: str) -> Iterator[Any]:
    with path.open("rb") if content is None else io.BytesIO(content) as raw:
        stream: Any = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
        try:
            yield io.TextIOWrapper(stream, encoding, "replace")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{path} is not a whole gzip file: {error}") from None


class _Parquet(Sheet):
    def __init__(self, path: Path) -> None:
        from pyarrow.parquet import ParquetFile

        try:
            self._file = ParquetFile(path)
        except pa.ArrowException as error:
            raise ValueError(f"{path} is not a readable Parquet table: {error}") from None
        super().__init__(path, [self._file.schema_arrow.names])
        self.units = ["(s)" * pa.types.is_duration(kind) for kind in self._file.schema_arrow.types]

    def read(self, skip: int, width: int, wanted: Wanted) -> pd.DataFrame:
        columns = {j: self._column(j, plain) for j, plain in wanted.items()}
        return pd.DataFrame(columns, pd.RangeIndex(1, self._file.metadata.num_rows + 1))

    def _column(self, index: int, plain: bool) -> Any:
        cells = self._file.read([self.top[0][index]])[0]
        if self.units[index] or (plain and cells.type in (pa.float64(), pa.int64())):
            return checks.floats(self.top[0][index], cells)
        cells = pa.nulls(len(cells)) if pa.types.is_nested(cells.type) else cells
        return pd.array(cells.cast(pa.string()).fill_null(""), TEXT)


def open_sheets(path: Path) -> list[Sheet]:
    """The ways to see a file as rows: its visible sheets, or its text under each separator."""
    if path.suffix.lower() in {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}:
        return _worksheets(path)
    if path.suffix.lower() in {".parquet", ".pq"}:
        return [_Parquet(path)]
    # A small file is kept, so that it may be a pipe, or change while its table is in use.
    content = path.read_bytes() if path.stat().st_size < 2**25 else None
    with _open(path, content, "latin-1") as stream:
        sample = (stream.read(_BLOCK) + stream.readline(_BLOCK)).encode("latin-1")
    # Numbers would drown the little text that shows the encoding.
    phrases = [] if sample.isascii() else re.findall(rb"[^0-9\n]+", sample)
    foreign = b" ".join(phrase for phrase in dict.fromkeys(phrases) if not phrase.isascii())
    encoding = chardet.detect(foreign, include_encodings=_ENCODINGS)["encoding"] or "cp1252"
    if "\0" in sample[:16].decode(encoding, "replace"):
        raise ValueError(f"{path} is not text; give it its own suffix, or save it as CSV UTF-8")
    return [_Text(path, content, encoding, separator) for separator in "\t;|,"]


def _worksheets(path: Path) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        pages = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        return [Sheet(path, _rows(page), page.name) for page in pages]
    except CalamineError as error:
        raise ValueError(f"{path} is not a readable workbook: {error}") from None


def _rows(page: Any) -> list[Row]:
    margin, rows = [""] * (page.start or (0, 0))[1], page.iter_rows(preserve_errors=True)
    return [(*margin, *map(_shown, row)) if row.count("") < len(row) else () for row in rows]


def _shown(cell: Any) -> str:
    """A workbook's cell as a CSV file would hold it."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.date) and cell.year == 1900:  # a clock that is past 24 hours
        leap_day = cell.month > 2  # which 1900 has in a spreadsheet
        return str(pd.Timestamp(cell) - pd.Timestamp(1899, 12, 31 - leap_day))
    return str(getattr(cell, "value", cell))  # an error's value is its text, such as #DIV/0!
