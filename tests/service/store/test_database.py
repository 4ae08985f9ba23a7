import asyncio
from functools import partial

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from service.errors import StartupError
from service.schemas.jobs import JobStatus
from service.store.database import Database
from service.store.datasets import DatasetStore
from service.store.folder import DataFolder
from service.store.jobs import JobStore, Submission
from service.store.leases import Leases
from service.store.pairing import pair
from service.store.tables import jobs, metadata
from tests.service.calls import problem


def test_the_migrations_build_the_tables_that_the_code_uses(place):
    with Database(place) as database:
        assert asyncio.run(database.run(lambda db: compare_metadata(MigrationContext.configure(db), metadata))) == []


def test_a_job_in_the_first_tables_survives_the_migrations(place, tmp_path, monkeypatch):
    columns = "id, tenant, format_version, spec_digest, status, progress, worker_deaths, created_at"
    row = text(f"INSERT INTO jobs ({columns}) VALUES ('{'0' * 32}', 'ann', 1, '', 'queued', 0, 0, 0)")
    upgrade = command.upgrade
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda config, _: upgrade(config, "1"))
        with Database(place) as database:
            asyncio.run(database.run(lambda db: db.execute(row)))
    with Database(place) as database:
        claim = asyncio.run(Leases(database, DataFolder(tmp_path), 30).claim(lambda tenants, _: tenants[0]))
    assert claim.id == "0" * 32


def test_a_later_releases_database_is_refused(place):
    with Database(place) as database:
        asyncio.run(database.run(lambda db: db.execute(text("UPDATE alembic_version SET version_num = 'future'"))))
    with pytest.raises(StartupError, match="later release"), Database(place):
        pass


def test_files_that_a_crash_left_without_a_row_are_cleared(place, tmp_path):
    with DataFolder(tmp_path) as folder, Database(place) as database:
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


@pytest.mark.scale_out
def test_a_database_and_a_folder_that_are_not_each_others_are_refused(postgres, tmp_path):
    def start(url, name):
        with DataFolder(tmp_path / name, shared=True) as folder, Database(url) as database:
            asyncio.run(database.run(partial(pair, folder=folder)))
            folder.datasets("ann").mkdir(parents=True, exist_ok=True)

    url = postgres.new_database()
    start(url, "first")
    with pytest.raises(StartupError, match="another data folder"):
        start(url, "second")
    with pytest.raises(StartupError, match="another database"):
        start(postgres.new_database(), "first")
    start(url, "first")


@pytest.mark.parametrize("url", ["mysql://ann:hunter2@localhost/db", "hunter2"])
def test_a_url_that_is_not_postgresqls_is_refused_without_being_quoted(url):
    with pytest.raises(StartupError, match="must be of the form") as raised:
        Database(url)
    assert "hunter2" not in str(raised.value)


def test_only_the_lease_that_is_held_records_a_result(place, tmp_path):
    async def run_twice(database, folder):
        store, leases = JobStore(database, folder, 10), Leases(database, folder, seconds=0)
        async with folder.staging() as staged:
            job = await store.add(Submission("ann", None, ""), set(), staged)
        first = await leases.claim(lambda tenants, _: tenants[0])
        await (leases.renew({}) if database.shared else leases.recover())
        second = await leases.claim(lambda tenants, _: tenants[0])
        recorded = []
        for claim, result in [(first, b"1"), (second, b"2"), (first, b"3"), (second, b"4")]:
            await leases.draft_result(claim, result)
            recorded.append(await leases.end(claim, JobStatus.SUCCEEDED, 1, None))
        assert recorded == [False, True, False, False]
        assert [file.read_bytes() for file in (folder.jobs("ann") / job.id).iterdir()] == [b"2"]

    with DataFolder(tmp_path) as folder, Database(place) as database:
        asyncio.run(run_twice(database, folder))


def test_what_is_stored_carries_a_format_version(place, tmp_path):
    async def store_both(database, folder):
        async with folder.staging() as staged:
            await JobStore(database, folder, 10).add(Submission("ann", None, ""), set(), staged)
        async with folder.staging() as staged:
            description = b'{"format": "csv", "rows": 0, "column_count": 0, "columns": [], "warnings": []}'
            await DatasetStore(database, folder).add("ann", "0" * 32, 0, description, staged)
        for table in (jobs, metadata.tables["datasets"]):
            assert await database.read(lambda db, table=table: db.scalar(select(table.c.format_version))) == 1

    with DataFolder(tmp_path) as folder, Database(place) as database:
        asyncio.run(store_both(database, folder))


@pytest.mark.parametrize("kind", ["job", "dataset"])
def test_odd_ids_and_huge_cursors_are_ordinary_input(deployed, kind):
    problem(deployed.client.get(f"/v1/{kind}s/a%00b"), 404, f"{kind}_not_found")
    problem(deployed.client.delete(f"/v1/{kind}s/a%00b"), 404, f"{kind}_not_found")
    assert deployed.client.get(f"/v1/{kind}s", params={"cursor": "9" * 18}).status_code == 200
