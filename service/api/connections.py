"""What has to be handled on the connection, where the application cannot see it."""

import asyncio
import sys
from typing import Any

from httptools import HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_BYTES = 64 * 1024


class _NeverUpgraded(HttpToolsProtocol):
    """Serves a request that offers an upgrade as plain HTTP/1.1. Java's HttpClient offers h2c by default.

    The parser skips the body of such a request, so it is parsed again without the offer.
    """

    def data_received(self, data: bytes) -> None:
        self._arriving = data
        super().data_received(data)
        self._arriving = b""

    def _should_upgrade(self) -> bool:
        return self._get_upgrade() is not None

    def handle_websocket_upgrade(self) -> None:
        """uvicorn calls this, for any upgrade accepted above, while it handles the parser's exception."""
        stopped = sys.exception()
        assert isinstance(stopped, HttpParserUpgrade)
        lines = [b"%b %b HTTP/1.1" % (self.parser.get_method(), self.url)]
        lines += [b"%b: %b" % (name, value) for name, value in self.headers if name != b"upgrade"]
        self.parser = HttpRequestParser(self)
        self.data_received(b"\r\n".join([*lines, b"", self._arriving[stopped.args[0] :]]))


class WatchedConnection(_NeverUpgraded):
    """Drops a peer that stops in its headers, goes on with a refused body, or does not read its reply.

    One timer per connection looks for progress, so that requests pay nothing for it.
    """

    def __init__(self, *, stall_seconds: float, **options: Any) -> None:
        super().__init__(**options)
        self._stall_seconds = stall_seconds
        self._requests = 0
        self._header_bytes: int | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > _MOST_HEADER_BYTES and not self.transport.is_closing():
                self.send_400_response(f"The headers are over {_MOST_HEADER_BYTES} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_bytes = 0

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        self._requests += 1
        super().on_headers_complete()

    def _watch(self, earlier: tuple[int, int] | None) -> None:
        unsent = self.transport.get_write_buffer_size()
        being_served = self.cycle is not None and not self.cycle.response_complete
        between_requests = self.timeout_keep_alive_task is not None
        state = (self._requests, unsent) if unsent or not (being_served or between_requests) else None
        if state is not None and state == earlier:
            self.transport.abort()
        self._watchdog = self.loop.call_later(self._stall_seconds, self._watch, state)
