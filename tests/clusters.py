"""A real Dask cluster and a real PostgreSQL on loopback, for the tests marked `scale_out`."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.servers import ROOT, eventually, has_ended


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def kill_tree(process):
    if process.poll() is None:
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        eventually(lambda: all(map(has_ended, family)))
    process.wait()


class Cluster:
    """Its processes know nothing of any data folder. With `tls`, they refuse whoever lacks the certificate."""

    def __init__(self, folder, *, workers=2, tls=False):
        self.folder = folder
        self._workers = workers
        self._port = free_port()
        self.address = f"{'tls' if tls else 'tcp'}://127.0.0.1:{self._port}"
        self.settings = {"dask": self.address}
        self._flags = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        if tls:
            self.settings |= (files := certificate(folder))
            self._flags += [f"--{name.removeprefix('dask_').replace('_', '-')}={path}" for name, path in files.items()]

    def __enter__(self):
        with ExitStack() as self._stack:
            self.start_scheduler()
            for _ in range(self._workers):
                self.start_worker()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start_scheduler(self, packages=None):
        protocol = self.address.partition(":")[0]
        self.scheduler = self._start(["scheduler", "--port", str(self._port), "--protocol", protocol], packages)

    def start_worker(self, packages=None):
        """`packages` is a folder that goes first on its path."""
        flags = ["--nthreads", "1", "--memory-limit", "2GB", "--local-directory", str(self.folder / "workers")]
        return self._start(["worker", self.address, *flags], packages)

    def copies_of(self, dataset_id):
        return list(self.folder.glob(f"workers/**/{dataset_id}"))

    @property
    def log(self):
        return (self.folder / "cluster.log").read_text()

    def _start(self, arguments, packages):
        path = os.pathsep.join(str(folder) for folder in (packages, ROOT) if folder)
        with (self.folder / "cluster.log").open("a") as log:
            command = [sys.executable, "-m", "dask", *arguments, *self._flags]
            process = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, stderr=log, cwd=self.folder)
        self._stack.callback(kill_tree, process)
        return process


def certificate(folder):
    """The settings for a new self-signed certificate, which is its own authority."""
    cert, key = (folder / f"{uuid.uuid4().hex}.pem" for _ in range(2))
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=regfit"
    subprocess.run([*command.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    return {"dask_tls_ca_file": cert, "dask_tls_cert": cert, "dask_tls_key": key}


class Postgres:
    def __enter__(self):
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = Path(initdb).resolve().parent
        # PostgreSQL will not run as root, and pytest's folders are closed to other users.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = tempfile.mkdtemp()
        if self._user:
            shutil.chown(self._folder, self._user)
        self._port = free_port()
        self._run("initdb", "-D", "data", "--username=regfit", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "-D", "data", "--log=log", "--options", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "--mode=fast")

    def new_database(self):
        """Returns its URL."""
        name = f"test_{uuid.uuid4().hex}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self._port}", "--username=regfit", name)
        return f"postgresql://regfit@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, check=True, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL)
