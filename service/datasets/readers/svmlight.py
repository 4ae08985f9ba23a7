"""The svmlight and LIBSVM format: a target and index:value pairs on each line, cut up by Arrow's string kernels."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from service.datasets.arrays import Arrays, check_arrays, compressed_rows
from service.datasets.budget import reserve_memory
from service.work.context import Context
from solvers.errors import Notice, ProblemError

_BLOCK_BYTES = 2**23
_BYTES_PER_ENTRY = 48
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_LINE = rf"^({_NUMBER}(\s+\d{{1,15}}:{_NUMBER})*)?$"


def read_svmlight(content: bytes, context: Context, notices: list[Notice]) -> Arrays:
    """Indices count from 1 unless some line has an index 0."""
    entries = content.count(b":") + content.count(b"\n")
    reserve_memory(len(content) + entries * _BYTES_PER_ENTRY, "Parsing the file", "body", context)
    blocks, start, first_line = [], 0, 1
    while start < len(content):
        context.monitor.checkpoint()
        end = content.find(b"\n", start + _BLOCK_BYTES) + 1 or len(content)
        lines = content[start:end].splitlines()
        blocks.append(_read_lines(pa.array(lines, pa.large_string()), first_line))
        start, first_line = end, first_line + len(lines)
    if not any(len(indices) for _, _, indices, _ in blocks):
        raise ProblemError("body", "The file has no index:value pairs.")
    y, lengths, indices, values = map(np.concatenate, zip(*blocks, strict=True))
    if b"qid:" in content:
        notices.append(Notice("qid_ignored", "Query ids were not read. To keep queries whole, give `group_ids`."))
    is_from_one = bool(indices.min() > 0)
    indices -= is_from_one
    x = compressed_rows(values, indices, np.concatenate([[0], np.cumsum(lengths)]), int(indices.max()) + 1)
    arrays = Arrays(x, y=y, first_index=1 if is_from_one else 0)
    check_arrays(arrays, "body")
    return arrays


def _read_lines(lines: pa.Array, first_line: int) -> tuple[NDArray[Any], ...]:
    """The targets, the number of pairs on each line, and the pairs' indices and values."""
    lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, r"#.*|\sqid:\d+", ""))
    if (bad := pc.index(pc.match_substring_regex(lines, _LINE), False).as_py()) >= 0:
        message = f"Line {first_line + bad} is not one numeric target followed by index:value pairs."
        raise ProblemError("body", message)
    words = pc.ascii_split_whitespace(pc.replace_substring(lines.filter(pc.not_equal(lines, "")), ":", " "))
    numbers = words.flatten().cast(pa.float64()).to_numpy()
    starts = words.offsets.to_numpy()
    pairs = np.delete(numbers, starts[:-1])
    return numbers[starts[:-1]], np.diff(starts) // 2, pairs[::2].astype(np.int64), pairs[1::2]
