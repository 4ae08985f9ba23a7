"""Transactions, run one at a time and off the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, RowMapping, Select, Table, create_engine, event
from sqlalchemy.exc import DatabaseError, OperationalError

from service.errors import StartupError, disk_full

T = TypeVar("T")

_NO_ROOM = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"}


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._engine = create_engine(URL.create("sqlite", database=str(path)), hide_parameters=True)
        event.listen(self._engine, "connect", _configure)
        event.listen(self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
        self._thread = ThreadPoolExecutor(1, "database")

    def __enter__(self) -> Self:
        config = Config()
        config.set_main_option("script_location", "service.store:migrations")
        try:
            with self._engine.begin() as connection:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError as error:
            raise StartupError(f"{self._path} was written by a later release of regfit ({error}).") from None
        except DatabaseError as error:
            raise StartupError(f"{self._path} cannot be opened: {error.orig}.") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._engine.dispose()

    async def run(self, work: Callable[[Connection], T]) -> T:
        """Commits when `work` returns. It may commit sooner, to change files before any other transaction runs."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._transact, work)

    def _transact(self, work: Callable[[Connection], T]) -> T:
        try:
            with self._engine.connect() as connection:
                result = work(connection)
                connection.commit()
                return result
        except OperationalError as error:
            if isinstance(error.orig, sqlite3.Error) and error.orig.sqlite_errorname in _NO_ROOM:
                raise disk_full() from None
            raise


def read_page(
    connection: Connection, table: Table, query: Select[*tuple[Any, ...]], limit: int, cursor: str | None
) -> tuple[Sequence[RowMapping], str | None]:
    """The newest rows after `cursor`, and the cursor for those that follow."""
    if cursor is not None:
        query = query.where(table.c.position < int(cursor))
    rows = connection.execute(query.order_by(table.c.position.desc()).limit(limit + 1)).mappings().all()
    return rows[:limit], str(rows[limit - 1]["position"]) if len(rows) > limit else None


def _configure(connection: sqlite3.Connection, _: object) -> None:
    # The driver's own transactions would leave reads and migrations outside.
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
