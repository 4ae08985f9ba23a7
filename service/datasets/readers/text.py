"""A text file's bytes, unzipped and in UTF-8."""

import codecs
import gzip
from pathlib import Path

import charset_normalizer

from service.datasets.budget import check_decompressed, reserve_memory
from service.work.context import Context
from solvers.errors import Notice, ProblemError

_GZIP_MAGIC = b"\x1f\x8b"
# DOS programs end a file with Ctrl-Z.
_END_OF_FILE = b"\x1a"
_BLOCK = 2**24
# Left to choose among all code pages, a detector takes a table with a few accents for Polish or Chinese.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# The bytes, their text, and that text in UTF-8.
_COPIES = 3


def read_text(upload: Path, encoding: str | None, context: Context, notices: list[Notice]) -> bytes:
    content = _read_bytes(upload, context)
    context.monitor.checkpoint()
    if encoding is None and content.isascii() and b"\0" not in content:
        return content.removesuffix(_END_OF_FILE)
    # A table is all digits and punctuation, which the default threshold takes for a wrong decoding.
    match = charset_normalizer.from_bytes(
        content,
        cp_isolation=[encoding] if encoding else _USUAL_ENCODINGS,
        threshold=float("inf"),
        preemptive_behaviour=False,
        enable_fallback=False,
    ).best()
    if match is not None and match.encoding != "utf_8":
        content = str(match).encode()
    if match is None or b"\0" in content:
        tried = "the encoding that was named" if encoding else "UTF-8, UTF-16 with a byte-order mark or Windows-1252"
        message = f"The file is not text in {tried}. Name its `encoding`, such as utf_16_le or cp1251, or its `format`."
        raise ProblemError("encoding", message)
    if match.encoding == "cp1252" and not encoding:
        message = "The file was read as Windows-1252. If names or levels look wrong, give its `encoding`."
        notices.append(Notice("encoding_assumed", message))
    return content.removeprefix(codecs.BOM_UTF8).removesuffix(_END_OF_FILE)


def _read_bytes(upload: Path, context: Context) -> bytes:
    with upload.open("rb") as file:
        is_zipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    if not is_zipped:
        reserve_memory(_COPIES * upload.stat().st_size, "Reading the file", "body", context)
        return upload.read_bytes()
    blocks, size = [], 0
    with gzip.open(upload) as unzipped:
        while block := unzipped.read(_BLOCK):
            size += len(block)
            check_decompressed(size, context)
            reserve_memory(_COPIES * size, "Reading the file", "body", context)
            context.monitor.checkpoint()
            blocks.append(block)
    return b"".join(blocks)
