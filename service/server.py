"""Puts the service's parts together, runs them, and takes them down in order."""

import signal
import socket
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import uvicorn
import uvloop

from service.api.app import create_app
from service.api.bodies import Spool
from service.api.connections import WatchedConnection
from service.api.parts import Parts
from service.engines.local.engine import LocalEngine
from service.engines.shares import Shares
from service.jobs.retention import expiring
from service.jobs.runner import JobRunner
from service.keys import load_keyring
from service.logs import configure_logs, log
from service.metrics import Metrics
from service.settings import Settings
from service.store.database import Database
from service.store.datasets import DatasetStore
from service.store.folder import DataFolder
from service.store.jobs import JobStore

# Longer than the idle time of common proxies and client pools, so that they close first.
_KEEP_ALIVE_SECONDS = 95


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runner: JobRunner) -> None:
        super().__init__(config)
        self._runner = runner

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log("draining")
        self._runner.drain()
        await super().shutdown(sockets)


def run_server(settings: Settings, performer: str = "service.work.tasks") -> None:
    """`performer` is the module that workers hand their tasks to."""
    configure_logs(settings.log_level)
    # uvicorn raises the signal again once it has drained, which would end the process before its jobs have.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    uvloop.run(_serve(settings, performer))
    log("stopped")


async def _serve(settings: Settings, performer: str) -> None:
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(DataFolder(settings.data_dir))
        keyring = load_keyring(settings)
        listener = stack.enter_context(_listen(settings.host, settings.port))
        metrics = Metrics()
        shares = Shares.of(settings.workers or settings.cores, len(keyring.tenants))
        engine = await stack.enter_async_context(LocalEngine(settings, shares, metrics, performer))
        database = stack.enter_context(Database(folder.database))
        datasets, jobs = DatasetStore(database, folder), JobStore(database, folder, settings.max_queued_jobs)
        await datasets.recover()
        await jobs.recover()
        runner = await stack.enter_async_context(JobRunner(jobs, engine, folder, shares, settings))
        await stack.enter_async_context(expiring(jobs, datasets, settings.retention_seconds))
        spool = Spool(folder, settings, metrics)
        parts = Parts(settings, keyring, metrics, engine, folder, spool, datasets, jobs, runner)
        connection: Any = partial(WatchedConnection, stall_seconds=settings.stall_seconds)
        config = uvicorn.Config(
            create_app(parts),
            http=connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=settings.drain_seconds,
        )
        host = f"[{settings.host}]" if listener.family == socket.AF_INET6 else settings.host
        log("listening", url=f"http://{host}:{listener.getsockname()[1]}", data_dir=folder.root, workers=shares.workers)
        await _Server(config, runner).serve([listener])


def _listen(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
