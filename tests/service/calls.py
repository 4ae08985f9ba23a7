"""What the service's tests say to a server."""

import io
import json
import uuid
from http.client import HTTPResponse

import numpy as np

from tests.servers import eventually

SMALL_FIT = {"data": {"x": [[1, 2], [2, 1], [3, 5], [4, 3]], "y": [1, 2, 2, 4]}, "penalty": "lasso", "lambda": 0.1}


class Held:
    """A scripted fit that runs until it is released."""

    def __init__(self, folder, **script):
        self._mark, self._until = folder / uuid.uuid4().hex, folder / uuid.uuid4().hex
        self.spec = {"mark": str(self._mark), "until": str(self._until), **script}
        self.body = json.dumps(self.spec).encode()

    @property
    def pids(self):
        """One for each time that it began."""
        return _numbers_in(self._mark)

    @property
    def stopped(self):
        """A pid for each time that it stopped because it was asked to."""
        return _numbers_in(self._mark.with_suffix(".stopped"))

    def begun(self, times=1):
        eventually(lambda: len(self.pids) >= times)
        return self.pids[-1]

    def release(self):
        self._until.touch()


def _numbers_in(path):
    return [int(line) for line in path.read_text().split()] if path.exists() else []


def npz(rows=20, columns=3, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    file = io.BytesIO()
    np.savez(file, x=x, y=x[:, 0] + random.normal(size=rows))
    return file.getvalue()


def upload(client, content):
    reply = client.post("/v1/datasets?format=npz", content=content)
    assert reply.status_code == 201, reply.text
    return reply.json()["id"]


def submit(client, spec, key=None):
    """Returns the job's path."""
    reply = client.post("/v1/jobs", json=spec, headers={"Idempotency-Key": key} if key else {})
    assert reply.status_code == 202, reply.text
    return reply.headers["location"]


def ended(client, job):
    return client.get(job, params={"wait": 60}).json()


def status(client, job):
    return client.get(job).json()["status"]


def problem(reply, status, code):
    """Checks that the reply is this problem, and returns its detail."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    assert (reply.json()["status"], reply.json()["code"]) == (status, code)
    return reply.json()["detail"]


def read_reply(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.load(reply)


def all_pages(client, path, limit):
    page = client.get(path, params={"limit": limit}).json()
    pages = [page["items"]]
    while "next_cursor" in page:
        page = client.get(path, params={"limit": limit, "cursor": page["next_cursor"]}).json()
        pages.append(page["items"])
    return pages
