"""Writing files so that they survive a power cut whole, or not at all."""

import os
from pathlib import Path


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_tree(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder]:
        flush(path)


def write_durably(path: Path, content: bytes) -> None:
    """Only its owner can read the file."""
    draft = path.with_name(path.name + ".draft")
    try:
        draft.touch(mode=0o600)
        draft.write_bytes(content)
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    flush(path.parent)


def make_folder_durably(folder: Path) -> None:
    if not folder.exists():
        make_folder_durably(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        flush(folder.parent)
