from dataclasses import replace

import pytest

from service.datasets.encoding import Encoding
from service.datasets.ingest import ingest
from service.datasets.load import load_matching, load_training
from service.limits import Limits
from service.schemas.data import Data
from service.schemas.datasets import UploadOptions
from service.work.context import Context


class Loader:
    """Uploads and loads as a worker does. Calls that name no source use the latest upload."""

    def __init__(self, root):
        self.root = root
        self.context = Context(datasets=root / "datasets")
        self.uploads = 0

    def limit(self, **limits):
        self.context = replace(self.context, limits=Limits(**limits))

    def upload(self, content, **options):
        self.uploads += 1
        folder = self.context.datasets / str(self.uploads)
        folder.mkdir(parents=True)
        file = self.root / "upload"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return ingest(file, UploadOptions(**options), folder, self.context)

    def train(self, *, drop_first_level=False, allow_sparse=True, **data):
        needs = {name: data.pop(name, False) for name in ("allow_tasks", "without_features", "keep_unlabelled")}
        observations, encoding = load_training(
            self._data(data), self.context, drop_first_level=drop_first_level, allow_sparse=allow_sparse, **needs
        )
        self.encoding = Encoding.model_validate_json(encoding.model_dump_json(exclude_defaults=True))
        return observations

    def match(self, *, with_target=False, **data):
        field = "test" if with_target else "data"
        return load_matching(self._data(data), self.encoding, self.context, field=field, with_target=with_target)

    def _data(self, data):
        if self.uploads and data.keys().isdisjoint({"x", "x_sparse", "records", "dataset_id"}):
            data["dataset_id"] = str(self.uploads)
        return Data(**data)


@pytest.fixture
def loader(tmp_path):
    return Loader(tmp_path)
