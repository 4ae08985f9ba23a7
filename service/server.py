"""Puts the service's parts together, runs them, and takes them down in order."""

import asyncio
import resource
import signal
import socket
import time
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import partial
from typing import Any

import uvicorn
import uvloop

from service.api.app import create_app
from service.api.bodies import Spool
from service.api.connections import WatchedConnection
from service.api.parts import Parts
from service.engines.base import Engine
from service.engines.local.engine import LocalEngine
from service.errors import missing_extra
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
from service.store.leases import Leases
from service.store.pairing import pair

# Longer than the idle time of common proxies and client pools, so that they close first.
_KEEP_ALIVE_SECONDS = 95
_DRAIN_POLL_SECONDS = 0.05


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runner: JobRunner, drain_seconds: float) -> None:
        super().__init__(config)
        self._runner = runner
        self._drain_seconds = drain_seconds

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """A second Ctrl-C sets `force_exit`."""
        log("draining")
        deadline = time.monotonic() + self._drain_seconds
        self._runner.drain()
        await super().shutdown(sockets)
        while self._runner.has_running_jobs and time.monotonic() < deadline and not self.force_exit:
            await asyncio.sleep(_DRAIN_POLL_SECONDS)


def run_server(settings: Settings, performer: str = "service.work.tasks") -> None:
    """`performer` is the module that workers hand their tasks to."""
    configure_logs(settings.log_level)
    _allow_many_connections()
    uvloop.run(_serve(settings, performer))
    log("stopped")


def _allow_many_connections() -> None:
    """The usual soft limit of 1,024 open files is below what the queues let callers wait on."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports a hard limit that it does not grant.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def _serve(settings: Settings, performer: str) -> None:
    async with AsyncExitStack() as stack:
        database_url = settings.database_url.get_secret_value() if settings.database_url else None
        folder = stack.enter_context(DataFolder(settings.data_dir, shared=database_url is not None))
        with folder.starting_alone():
            keyring = load_keyring(settings)
        listener = stack.enter_context(_listen(settings.host, settings.port))
        metrics = Metrics()
        engine = await stack.enter_async_context(_engine(settings, len(keyring.tenants), metrics, performer))
        database = stack.enter_context(Database(database_url or folder.database))
        if database.shared:
            await database.run(partial(pair, folder=folder))
        datasets, jobs = DatasetStore(database, folder), JobStore(database, folder, settings.max_queued_jobs)
        leases = Leases(database, folder, settings.lease_seconds)
        for store in (datasets, jobs, leases):
            await store.recover()
        runner = await stack.enter_async_context(JobRunner(jobs, leases, engine, folder, settings))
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
        workers = None if settings.dask else engine.shares.workers
        log("listening", url=f"http://{host}:{listener.getsockname()[1]}", data_dir=folder.root, workers=workers)
        # uvicorn raises the signal again once it has drained, which would skip the clean-up and its exit status.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        await _Server(config, runner, settings.drain_seconds).serve([listener])


def _engine(settings: Settings, tenants: int, metrics: Metrics, performer: str) -> AbstractAsyncContextManager[Engine]:
    if settings.dask is None:
        return LocalEngine(settings, tenants, metrics, performer)
    try:
        from service.engines.dask.engine import DaskEngine
    except ModuleNotFoundError:
        raise missing_extra("dask", "REGFIT_DASK") from None
    return DaskEngine(settings, tenants, metrics, performer)


def _listen(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
