"""Transactions on SQLite or PostgreSQL, run off the event loop. Those that write take turns, even between replicas."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, BigInteger, Connection, RowMapping, Select, Table, create_engine, event, literal
from sqlalchemy.exc import DatabaseError, DBAPIError, OperationalError

from service.errors import ServiceError, StartupError, disk_full
from service.store import postgres

T = TypeVar("T")

_NO_ROOM = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"}


class Database:
    def __init__(self, place: Path | str) -> None:
        """`place` is a SQLite file, or the URL of a PostgreSQL database."""
        # Whether other replicas may be using it.
        self.shared = isinstance(place, str)
        if isinstance(place, str):
            self._name = "The database of REGFIT_DATABASE_URL"
            self._engine = postgres.engine_for(place)
        else:
            self._name = str(place)
            self._engine = create_engine(URL.create("sqlite", database=str(place)), hide_parameters=True)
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
        except (CommandError, DatabaseError) as error:
            self._engine.dispose()
            if isinstance(error, DatabaseError):
                raise StartupError(f"{self._name} cannot be opened: {error.orig}.") from None
            raise StartupError(f"{self._name} was written by a later release of regfit ({error}).") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._engine.dispose()

    async def run(self, work: Callable[[Connection], T]) -> T:
        """Commits when `work` returns. It may commit sooner, and its next statement then waits for a new turn."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._transact, work, False)

    async def read(self, work: Callable[[Connection], T]) -> T:
        """For work that changes nothing, and so need not wait for other replicas."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._transact, work, True)

    def _transact(self, work: Callable[[Connection], T], only_reads: bool) -> T:
        try:
            with self._engine.connect() as connection:
                result = work(connection.execution_options(only_reads=only_reads))
                connection.commit()
                return result
        except DBAPIError as error:
            if isinstance(error.orig, sqlite3.Error):
                if getattr(error.orig, "sqlite_errorname", None) in _NO_ROOM:
                    raise disk_full() from None
            elif getattr(error.orig, "sqlstate", None) == postgres.DISK_FULL:
                raise disk_full() from None
            elif isinstance(error, OperationalError) or error.connection_invalidated:
                raise ServiceError(
                    "not_ready", "The database cannot be reached.", trace=type(error.orig).__name__
                ) from None
            raise


def read_page(
    connection: Connection, table: Table, query: Select[*tuple[Any, ...]], limit: int, cursor: str | None
) -> tuple[Sequence[RowMapping], str | None]:
    """The newest rows after `cursor`, and the cursor for those that follow."""
    if cursor is not None:
        query = query.where(table.c.position < literal(int(cursor), BigInteger))
    rows = connection.execute(query.order_by(table.c.position.desc()).limit(limit + 1)).mappings().all()
    return rows[:limit], str(rows[limit - 1]["position"]) if len(rows) > limit else None


def _configure(connection: sqlite3.Connection, _: object) -> None:
    # The driver's own transactions would leave reads and migrations outside.
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
