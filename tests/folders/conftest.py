import pytest

from service.datasets.folders import decoding, table
from tests.folders.parquet import Folders


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Small tables are cut into several shards and batches, as large ones are."""
    monkeypatch.setattr(table, "_FEWEST_SHARD_CELLS", 6000)
    monkeypatch.setattr(table, "_PROBE_ROWS", 100)
    monkeypatch.setattr(decoding, "_BATCH_CELLS", 2000)
    return Folders(tmp_path / "root")
