"""The connection to the scheduler, and which of its workers are fit to use."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from logging import ERROR, WARNING, getLogger
from pathlib import Path
from typing import Any

from distributed import Client, Scheduler, Security, Status

from service.engines.dask.booking import SCHEDULER_SECONDS, Line, LostError
from service.engines.dask.host import Host
from service.engines.dask.messages import versions
from service.errors import ServiceError, StartupError
from service.logs import log
from service.settings import Settings

_LOOK_SECONDS = 0.25
_RETRY_SECONDS = 1
_SWEEP_SECONDS = 2

UNREACHABLE = "The Dask scheduler cannot be reached. The service's log has the cause."


class Member(Line):
    """A worker of the cluster. It is `alive` while it is warm and on the scheduler's list."""

    alive = False
    fault: str | None = None


class Cluster:
    """Connects again for as long as it takes. `changed` is told when a member becomes alive or ceases to be."""

    def __init__(self, settings: Settings, performer: str, changed: Callable[[Member], None]) -> None:
        self._address = settings.dask
        self._data_dir = settings.data_dir.resolve()
        self._security = _security(settings)
        self._performer = performer
        self._changed = changed
        self._versions = versions()
        self._scheduler_fault: str | None = None
        self._watchers: dict[str, asyncio.Task[None]] = {}
        self.members: dict[str, Member] = {}
        # Dask would write its own lines, which are not JSON, into the service's log.
        dasks_log = getLogger("distributed")
        dasks_log.handlers.clear()
        dasks_log.propagate = True
        dasks_log.setLevel(WARNING)

    @property
    def fault(self) -> str | None:
        """Why no work may be sent, if that is for an operator to mend."""
        return self._scheduler_fault or next(filter(None, (member.fault for member in self.members.values())), None)

    async def stay_connected(self) -> None:
        while True:
            client: Any = Client(  # type: ignore[no-untyped-call]
                self._address,
                asynchronous=True,
                security=self._security,
                timeout=SCHEDULER_SECONDS / 2,
                set_as_default=False,
                direct_to_workers=False,
                name="regfit",
            )
            try:
                async with asyncio.timeout(SCHEDULER_SECONDS):
                    await client
                await self._follow(client)
            except Exception as error:
                self._set_fault(UNREACHABLE, reason=f"{type(error).__name__}: {error}")
            finally:
                for address in list(self.members):
                    self._forget(address)
                with suppress(Exception):
                    await asyncio.wait_for(client.close(), _RETRY_SECONDS)
            await asyncio.sleep(_RETRY_SECONDS)

    async def scheduler_is_running(self, client: Any) -> bool:
        try:
            async with asyncio.timeout(SCHEDULER_SECONDS):
                return client.status == "running" and bool(await client.run_on_scheduler(_is_running))
        except Exception:
            return False

    async def _follow(self, client: Any) -> None:
        self._set_fault(await self._mismatch("The Dask scheduler", client.run_on_scheduler(versions)))
        connection = client.scheduler_comm
        # Dask would connect again by itself, perhaps to a scheduler of another version.
        while client.scheduler_comm is connection:
            async with asyncio.timeout(SCHEDULER_SECONDS):
                addresses = set() if self._scheduler_fault else set(await client.nthreads())
            for address in self.members.keys() - addresses:
                log("worker ended", WARNING, address=address)
                self._forget(address)
            for address in addresses - self.members.keys():
                self.members[address] = Member(client, address)
                self._watchers[address] = asyncio.create_task(self._watch(self.members[address]))
            await asyncio.sleep(_LOOK_SECONDS)
        raise ConnectionError("The connection was closed.")

    async def _watch(self, member: Member) -> None:
        while True:
            try:
                await self._tend(member)
            except ServiceError as error:
                member.fault = "A Dask worker could not warm up. Its log has the cause."
                log("worker could not warm up", ERROR, address=member.address, trace=error.trace)
                return
            except (LostError, OSError):
                await asyncio.sleep(_RETRY_SECONDS)
            finally:
                self._set_alive(member, False)

    async def _tend(self, member: Member) -> None:
        async def its_versions() -> Any:
            return (await member.client.run(versions, workers=[member.address]))[member.address]

        member.fault = await self._mismatch("A Dask worker", its_versions())
        if member.fault:
            log(member.fault, ERROR, address=member.address)
            await asyncio.Future()
        deleted: list[Path] = []
        while True:
            # Each time, as a worker that restarts may keep its address.
            await member.call(Host.warm_up, self._performer)
            self._set_alive(member, True)
            held = await member.call(Host.swap_datasets, deleted)
            deleted = [path for path in held if path.is_relative_to(self._data_dir) and not path.exists()]
            await asyncio.sleep(0 if deleted else _SWEEP_SECONDS)

    async def _mismatch(self, who: str, asking: Any) -> str | None:
        advice = "Install the same versions throughout the cluster."
        try:
            theirs = await asking
        except OSError:
            raise
        except Exception as error:
            return f"{who} cannot run this release of regfit ({type(error).__name__}). {advice}"
        for name, ours in self._versions.items():
            if theirs.get(name) != ours:
                return f"{who} has {name} {theirs.get(name)}, and this service has {ours}. {advice}"
        return None

    def _set_fault(self, fault: str | None, reason: str | None = None) -> None:
        if fault and fault != self._scheduler_fault:
            log(fault, ERROR, reason=reason)
        self._scheduler_fault = fault

    def _set_alive(self, member: Member, alive: bool) -> None:
        if member.alive != alive:
            member.alive = alive
            self._changed(member)

    def _forget(self, address: str) -> None:
        self._watchers.pop(address).cancel()
        self._set_alive(self.members.pop(address), False)


def _is_running(dask_scheduler: Scheduler) -> bool:
    return dask_scheduler.status == Status.running


def _security(settings: Settings) -> Security:
    """What is not set here comes from Dask's own configuration. With any file set, plain TCP is refused."""
    files = {
        "tls_ca_file": settings.dask_tls_ca_file,
        "tls_client_cert": settings.dask_tls_cert,
        "tls_client_key": settings.dask_tls_key,
    }
    given = {name: str(path) for name, path in files.items() if path}
    security: Any = Security(True if given else None, **given)  # type: ignore[no-untyped-call]
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except ssl.SSLError as error:
        raise StartupError(f"The REGFIT_DASK_TLS_* files cannot be used: {error}.") from None
    over_tls = str(settings.dask).startswith("tls://")
    if over_tls and context is None:
        raise StartupError("A tls:// scheduler needs REGFIT_DASK_TLS_CA_FILE and REGFIT_DASK_TLS_CERT.")
    if given and not over_tls:
        raise StartupError("With the REGFIT_DASK_TLS_* files, the scheduler's address must start with tls://.")
    return security  # type: ignore[no-any-return]
