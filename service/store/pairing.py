"""Keeps a shared database and its data folder together. Apart, each start would delete the files of the other's."""

import uuid

from sqlalchemy import Connection, insert, select

from service.errors import StartupError
from service.store.files import write_durably
from service.store.folder import DataFolder
from service.store.tables import folder as folder_table


def pair(db: Connection, folder: DataFolder) -> None:
    mark = folder.root / "folder-id"
    if paired := db.scalar(select(folder_table.c.id)):
        if not mark.exists() or mark.read_text() != paired:
            message = f"The database belongs with another data folder than {folder.root}. Replicas must share one."
            raise StartupError(message)
    elif folder.has_stored_files:
        raise StartupError(f"The files in {folder.root} belong with another database. Use that, or a new --data-dir.")
    else:
        paired = uuid.uuid4().hex
        write_durably(mark, paired.encode())
        db.execute(insert(folder_table).values(id=paired))
