import json
import os
import pty
import re
import select
import signal

import httpx
import pytest

from service.cli.remote import Remote
from tests.servers import ROOT, eventually


@pytest.fixture
def terminal():
    """A terminal's descriptor, and a function that waits for a pattern to be shown on it."""
    screen, descriptor = pty.openpty()
    shown = bytearray()

    def shows(pattern):
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return re.search(pattern, bytes(shown))

    yield descriptor, lambda pattern: eventually(lambda: shows(pattern), seconds=300)
    os.close(screen)
    os.close(descriptor)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_job_shows_its_progress_and_is_cancelled_with_the_command(spawn, terminal, scripted, tmp_path, ending):
    descriptor, wait_for = terminal
    script = {"penalty": "lasso", "progress": 0.37, "until": str(tmp_path / "never")}
    (tmp_path / "spec.json").write_text(json.dumps(script))
    process = spawn("fit", "--spec", "spec.json", "--url", scripted.url, stderr=descriptor)
    job = wait_for(rb"Job (\w{32})")[1].decode()
    wait_for(rb"37%")
    process.send_signal(ending)
    assert process.wait(60) == 130
    assert scripted.client.get(f"/v1/jobs/{job}").json()["status"] == "cancelled"


def test_ctrl_c_stops_a_local_fit_and_leaves_no_files(spawn, terminal, tmp_path):
    descriptor, wait_for = terminal
    slow = {"loss": "huber", "validation": {"method": "loo", "nested": True}, "path_length": 1000}
    (tmp_path / "spec.json").write_text(json.dumps(slow))
    data = ROOT / "examples/diabetes.csv"
    process = spawn("fit", data, "--target=progression", "--penalty=lasso", "--spec=spec.json", stderr=descriptor)
    wait_for(rb"Fitting.*\d%")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert list((tmp_path / "temporary").iterdir()) == []


def lose_first_reply(client, error):
    errors = [error]

    def lose(reply):
        if errors and reply.request.url.path == "/v1/jobs":
            raise errors.pop()

    client.event_hooks["response"] = [lose]
    return Remote(client)


def test_a_job_is_cancelled_though_its_id_had_not_arrived(scripted, tmp_path):
    remote = lose_first_reply(scripted.client_with(None), KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        remote.fit({"until": str(tmp_path / "never")}, lambda _: None)
    assert [job["status"] for job in scripted.client.get("/v1/jobs").json()["items"]] == ["cancelled"]


def test_a_lost_connection_is_tried_again_and_makes_one_job(scripted):
    remote = lose_first_reply(scripted.client_with(None), httpx.ReadError("lost"))
    dataset = remote.upload(ROOT / "examples/diabetes.csv", {})
    assert remote.fit({"padding": 3}, lambda _: None)["padding"] == "..."
    assert len(scripted.client.get("/v1/jobs").json()["items"]) == 1
    scripted.client.delete(f"/v1/datasets/{dataset['id']}")
