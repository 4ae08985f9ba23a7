"""Excel workbooks, read by calamine."""

import re
import zipfile
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from service.datasets.budget import check_decompressed, reserve_memory
from service.datasets.checks import listed, quoted, unknown_name
from service.datasets.levels import spell
from service.datasets.readers.layout import SAMPLE_ROWS, find_layout, trim_rows
from service.datasets.tabulate import Cells, column_of_values
from service.schemas.datasets import UploadOptions
from service.work.context import Context
from solvers.errors import Notice, ProblemError

# The address of a cell that has content.
_CELL = re.compile(rb"""\br=["']([A-Z]{1,3})(\d{1,10})["'][^<>]{0,200}(?<!/)>""")
_BYTES_PER_CELL = 100


def read_excel(upload: Path, options: UploadOptions, context: Context, notices: list[Notice]) -> Cells:
    _check_size(upload, context)
    with upload.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        sheet = workbook.get_sheet_by_name(_choose_sheet(workbook, options.sheet, notices), load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False)
        margin = sheet.start[1] if sheet.start else 0
    context.monitor.checkpoint()
    used = [position for position, row in enumerate(rows) if row.count("") < len(row)]
    top = rows[: used[: SAMPLE_ROWS + (options.skip_rows or 0)][-1] + 1] if used else []
    layout = find_layout([[spell(value).strip() for value in row[margin:]] for row in top], options, notices)
    columns = [column_of_values(values) for values in list(zip(*rows[layout.start :], strict=True))[margin:]]
    return Cells(layout.names, trim_rows(columns, notices))


def _check_size(upload: Path, context: Context) -> None:
    """A sheet is read as a full rectangle, so two far-apart cells can ask for all memory."""
    with zipfile.ZipFile(upload) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_decompressed(size, context)
        reserve_memory(4 * size, "Reading the workbook", "body", context)
        cells = 0
        for member in archive.infolist():
            context.monitor.checkpoint()
            addresses = _CELL.findall(archive.read(member))
            width = max(map(_column_number, {letters for letters, _ in addresses}), default=0)
            cells = max(cells, width * max((int(row) for _, row in addresses), default=0))
    reserve_memory(size + cells * _BYTES_PER_CELL, f"A sheet of {cells:,} cells", "body", context)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None, notices: list[Notice]) -> str:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        if wanted not in (names := [sheet.name for sheet in sheets]):
            raise unknown_name(wanted, names, "sheet", "sheet")
        return wanted
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(visible) == 1:
        return visible[0]
    loaded = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
    shapes = {sheet.name: (sheet.height, sheet.width) for sheet in loaded}
    filled = [name for name, shape in shapes.items() if min(shape) > 0]
    tables = [name for name in filled if min(shapes[name]) > 1] or filled
    if not tables:
        raise ProblemError("body", "The workbook has no rows of data.")
    if len(tables) > 1:
        raise ProblemError("sheet", f"Several sheets hold a table. Give `sheet`: {listed(tables)}.", "ambiguous_input")
    if len(filled) > 1:
        notices.append(Notice("sheet_chosen", f"Only sheet {quoted(tables[0])} was read. For another, give `sheet`."))
    return tables[0]
