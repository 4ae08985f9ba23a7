"""Real servers on loopback, for tests."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parent.parent


def eventually(condition, seconds=30):
    """Returns the condition's first true value. The time only bounds a test that would otherwise hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)
    return value


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("REGFIT_")}
    chosen = {f"REGFIT_{name.upper()}": str(value) for name, value in settings.items()}
    return inherited | chosen | {"PYTHONPATH": str(ROOT), "PYTHONWARNINGS": "error"}


class Server:
    """`settings` become REGFIT_* variables. With `scripted`, workers follow tests/service/scripted.py."""

    def __init__(self, folder, *, scripted=False, wait_until_ready=True, **settings):
        self.folder = folder
        self.data_dir = folder / "data"
        self._command = ["tests.service.scripted"] if scripted else ["service", "serve"]
        self._environment = environment(**{"port": 0, "workers": 2, "data_dir": self.data_dir} | settings)
        self._wait_until_ready = wait_until_ready

    def __enter__(self):
        with ExitStack() as self._stack:
            self._log = self._stack.enter_context(tempfile.NamedTemporaryFile(dir=self.folder, suffix=".log"))
            command = [sys.executable, "-m", *self._command]
            self.process = subprocess.Popen(command, env=self._environment, stderr=self._log)
            self._stack.callback(self._stop)
            self.port = httpx.URL(self._await_event("listening")["url"]).port
            self.url = f"http://127.0.0.1:{self.port}"
            self.client = self.client_with(None)
            if self._wait_until_ready:
                self._await_event("ready")
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def client_with(self, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # Nothing here speaks TLS, and loading the certificates is slow.
        client = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False)
        return self._stack.enter_context(client)

    def begin(self, request_line, body=b"", **headers):
        """A connection on which the start of a request has been sent."""
        headers = {"Host": "localhost", "Content_Length": len(body)} | headers
        lines = [f"{request_line} HTTP/1.1", *(f"{name.replace('_', '-')}: {value}" for name, value in headers.items())]
        connection = self.connect()
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        return connection

    def connect(self):
        return self._stack.enter_context(socket.create_connection(("127.0.0.1", self.port), timeout=30))

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def events(self, name):
        entries = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [entry for entry in entries if entry["event"] == name]

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == f"regfit_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def files(self):
        """Everything stored, apart from the database."""
        return {path for name in ("scratch", "tenants") for path in (self.data_dir / name).rglob("*") if path.is_file()}

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _await_event(self, name):
        def logged():
            assert self.process.poll() is None, self.log
            assert "REGFIT_DASK" in self._environment or not self.events("worker ended"), self.log
            return self.events(name)

        return eventually(logged, seconds=600)[0]

    def _stop(self):
        workers = []
        with suppress(psutil.NoSuchProcess):
            workers = self.workers() if self.process.poll() is None else []
        self.kill()
        eventually(lambda: all(map(has_ended, workers)))
