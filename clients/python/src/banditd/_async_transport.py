"""Calls for asyncio, over connections that are kept open."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ._address import Address
from ._http import READ_BYTES, RequestWriter, ResponseReader, unreachable
from ._messages import Json

# Further calls wait for one of these, so that a burst does not use up the sidecar's connections.
CONNECTIONS = 32

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class AsyncTransport:
    """It belongs to the event loop in which it was made."""

    def __init__(self, address: Address, writer: RequestWriter) -> None:
        self.loop = asyncio.get_running_loop()
        self._address = address
        self._writer = writer
        self._idle: list[Connection] = []
        self._slots = asyncio.Semaphore(CONNECTIONS)

    async def call(self, method: str, message: Json, timeout: float) -> Json:
        request = self._writer.write(method, message)
        try:
            async with _deadline(timeout), self._slots:
                while self._idle:
                    try:
                        return await self._exchange(self._idle.pop(), request)
                    except ConnectionError:
                        continue  # It was opened before the sidecar restarted.
                return await self._exchange(await self._connect(), request)
        except OSError as error:
            raise unreachable(error) from error

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    async def _connect(self) -> Connection:
        address = self._address
        if address.socket_path is not None:
            return await asyncio.open_unix_connection(address.socket_path)
        return await asyncio.open_connection(address.host, address.port, ssl=address.tls)

    async def _exchange(self, connection: Connection, request: bytes) -> Json:
        reader, writer = connection
        response = ResponseReader()
        try:
            writer.write(request)
            while not response.is_complete:
                response.feed(await reader.read(READ_BYTES))
        except BaseException:
            # A late answer must not be taken for that of the next call.
            writer.transport.abort()
            raise
        self._idle.append(connection)
        return response.message()


@asynccontextmanager
async def _deadline(seconds: float) -> AsyncIterator[None]:
    """Expires one turn of the loop late, so that a busy loop first reads what has arrived."""
    async with asyncio.timeout(None) as timeout:
        timer = asyncio.get_running_loop().call_later(seconds, timeout.reschedule, 0)
        try:
            yield
        finally:
            timer.cancel()
