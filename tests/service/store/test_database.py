import asyncio
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from service.errors import StartupError
from service.store.database import Database
from service.store.datasets import DatasetStore
from service.store.folder import DataFolder
from service.store.tables import metadata
from tests.service.calls import ended, npz, submit, upload


def test_the_migrations_build_the_tables_that_the_code_uses(tmp_path):
    with Database(tmp_path / "db") as database:
        assert asyncio.run(database.run(lambda db: compare_metadata(MigrationContext.configure(db), metadata))) == []


def test_a_later_releases_database_is_refused(tmp_path):
    with Database(tmp_path / "db"), closing(sqlite3.connect(tmp_path / "db")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(StartupError, match="later release"), Database(tmp_path / "db"):
        pass


def test_files_that_a_crash_left_without_a_row_are_cleared(tmp_path):
    with DataFolder(tmp_path) as folder, Database(folder.database) as database:
        orphan = folder.datasets("ann") / ("0" * 32)
        orphan.mkdir(parents=True)
        asyncio.run(DatasetStore(database, folder).recover())
    assert not orphan.exists()


def test_a_folder_that_has_lost_its_database_is_left_alone(tmp_path):
    stored = DataFolder(tmp_path).datasets("ann") / ("0" * 32)
    stored.mkdir(parents=True)
    with pytest.raises(StartupError, match="is missing"), DataFolder(tmp_path):
        pass
    assert stored.exists()


def test_what_is_stored_carries_a_format_version(scripted):
    upload(scripted.client, npz())
    ended(scripted.client, submit(scripted.client, {}))
    with closing(sqlite3.connect(scripted.data_dir / "regfit.sqlite3")) as db:
        for table in ("datasets", "jobs"):
            assert set(db.execute(f"SELECT format_version FROM {table}")) == {(1,)}
