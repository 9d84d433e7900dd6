"""Closes connections whose request never finishes arriving. Uvicorn would wait for ever."""

import asyncio
from functools import cache
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .settings import Settings

_settings = cache(Settings)


class Connection(HttpToolsProtocol):
    """A request has `wait_seconds` to arrive. While the app reads a body, the gate times it."""

    # The connections that owe a request, oldest first.
    _late: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self._late) >= _settings().max_requests:
            next(iter(self._late))._expire()  # or slow clients could use up the file descriptors
        self._start_clock()

    def data_received(self, data: bytes | memoryview) -> None:
        self._start_clock()
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._start_clock()  # one packet may end a request and begin the next
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._stop_clock()
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        super().connection_lost(exc)

    def _start_clock(self) -> None:
        if self not in self._late:
            self._late[self] = self.loop.call_later(_settings().wait_seconds, self._expire)

    def _stop_clock(self) -> None:
        if (timer := self._late.pop(self, None)) is not None:
            timer.cancel()

    def _expire(self) -> None:
        self._stop_clock()
        if self.cycle is not None and not self.cycle.response_complete:
            self._start_clock()  # its reply comes first
        else:
            self.transport.close()
