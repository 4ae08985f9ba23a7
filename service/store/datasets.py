"""Stored datasets. A dataset exists once its row does, and its files are in place before that."""

import asyncio
import hashlib
import shutil
import time
from pathlib import Path

import orjson
from sqlalchemy import ColumnElement, Connection, delete, exists, insert, select, update

from service.errors import ServiceError
from service.schemas.datasets import UploadOptions
from service.schemas.stored_datasets import Dataset, DatasetPage, DatasetSummary
from service.store.database import Database, read_page
from service.store.files import flush_tree
from service.store.folder import ID_LENGTH, DataFolder, is_id
from service.store.tables import FORMAT_VERSION, datasets, needs

_IS_NEEDED = exists().where(needs.c.dataset_id == datasets.c.id)


def dataset_id(tenant: str, options: UploadOptions, content_digest: str) -> str:
    # Defaults are left out so that an option added later changes no id.
    identity = [tenant, options.model_dump(mode="json", exclude_defaults=True), content_digest]
    return hashlib.sha256(orjson.dumps(identity, option=orjson.OPT_SORT_KEYS)).hexdigest()[:ID_LENGTH]


class DatasetStore:
    def __init__(self, database: Database, folder: DataFolder) -> None:
        self._database = database
        self._folder = folder

    async def recover(self) -> None:
        def recover(db: Connection) -> None:
            rows = db.execute(select(datasets.c.tenant, datasets.c.id)).all()
            self._folder.remove_all_but("datasets", (self._folder.datasets(row.tenant) / row.id for row in rows))

        await self._database.run(recover)

    async def renew(self, tenant: str, id: str) -> Dataset | None:
        """The dataset if it is stored already, with its retention time started afresh."""
        return await self._database.run(lambda db: _renew(db, tenant, id))

    async def add(self, tenant: str, id: str, size_bytes: int, description: bytes, staged: Path) -> Dataset:
        def store(db: Connection) -> Dataset:
            if twin := _renew(db, tenant, id):
                return twin
            db.execute(
                insert(datasets).values(
                    id=id,
                    tenant=tenant,
                    format_version=FORMAT_VERSION,
                    rows=orjson.loads(description)["rows"],
                    size_bytes=size_bytes,
                    uploaded_at=time.time(),
                    description=description.decode(),
                )
            )
            self._folder.commit_with_files(db.commit, staged, self._folder.datasets(tenant) / id)
            return _read(db, tenant, id)

        await asyncio.to_thread(flush_tree, staged)
        return await self._database.run(store)

    async def get(self, tenant: str, id: str) -> Dataset:
        return await self._database.read(lambda db: _read(db, tenant, id))

    async def page(self, tenant: str, limit: int, cursor: str | None) -> DatasetPage:
        columns = [column for column in datasets.c if column is not datasets.c.description]
        query = select(*columns).where(datasets.c.tenant == tenant)
        rows, following = await self._database.read(lambda db: read_page(db, datasets, query, limit, cursor))
        return DatasetPage(items=[DatasetSummary.model_validate(row) for row in rows], next_cursor=following)

    async def delete(self, tenant: str, id: str) -> None:
        def delete_one(db: Connection) -> None:
            _read(db, tenant, id)
            if not self._remove(db, _is(tenant, id)):
                raise ServiceError("dataset_in_use", "A job that has not finished needs this dataset.")

        await self._database.run(delete_one)

    async def expire(self, before: float) -> int:
        return await self._database.run(lambda db: self._remove(db, datasets.c.uploaded_at < before))

    def _remove(self, db: Connection, condition: ColumnElement[bool]) -> int:
        query = delete(datasets).where(condition, ~_IS_NEEDED).returning(datasets.c.tenant, datasets.c.id)
        rows = db.execute(query).all()
        db.commit()
        for row in rows:
            # It may have been uploaded again, through another replica, since the commit.
            if not db.scalar(select(exists().where(_is(row.tenant, row.id)))):
                shutil.rmtree(self._folder.datasets(row.tenant) / row.id, ignore_errors=True)
            db.commit()
        return len(rows)


def _is(tenant: str, id: str) -> ColumnElement[bool]:
    return (datasets.c.tenant == tenant) & (datasets.c.id == id)


def _renew(db: Connection, tenant: str, id: str) -> Dataset | None:
    stored = db.execute(update(datasets).where(_is(tenant, id)).values(uploaded_at=time.time())).rowcount
    return _read(db, tenant, id) if stored else None


def _read(db: Connection, tenant: str, id: str) -> Dataset:
    row = db.execute(select(datasets).where(_is(tenant, id))).mappings().first() if is_id(id) else None
    if row is None:
        raise ServiceError("dataset_not_found", "There is no such dataset.")
    return Dataset.model_validate(orjson.loads(row["description"]) | dict(row))
