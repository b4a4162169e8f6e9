"""Calls that block, over connections that are kept open."""

import socket
import time

from ._address import Address
from ._http import READ_BYTES, RequestWriter, ResponseReader, unreachable
from ._messages import Json
from ._process import PerProcess


class Transport:
    """Any thread may call. Each call in flight has a connection of its own."""

    def __init__(self, address: Address, writer: RequestWriter) -> None:
        self._address = address
        self._writer = writer
        self._idle: PerProcess[list[socket.socket]] = PerProcess(list)

    def call(self, method: str, message: Json, timeout: float) -> Json:
        deadline = time.monotonic() + timeout
        request = self._writer.write(method, message)
        try:
            while connection := self._take_idle():
                try:
                    return self._exchange(connection, request, deadline)
                except ConnectionError:
                    continue  # It was opened before the sidecar restarted.
            return self._exchange(self._connect(deadline), request, deadline)
        except OSError as error:
            raise unreachable(error) from error

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> socket.socket | None:
        try:
            return self._idle.get().pop()
        except IndexError:
            return None

    def _connect(self, deadline: float) -> socket.socket:
        address = self._address
        if address.socket_path is not None:
            return _connect_unix(address.socket_path, deadline)
        connection = socket.create_connection((address.host, address.port), _left(deadline))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if address.tls is None:
            return connection
        return address.tls.wrap_socket(connection, server_hostname=address.host)

    def _exchange(self, connection: socket.socket, request: bytes, deadline: float) -> Json:
        response = ResponseReader()
        try:
            connection.settimeout(_left(deadline))
            connection.sendall(request)
            while not response.is_complete:
                connection.settimeout(_left(deadline))
                response.feed(connection.recv(READ_BYTES))
        except BaseException:
            # A late answer must not be taken for that of the next call.
            connection.close()
            raise
        self._idle.get().append(connection)
        return response.message()


def _connect_unix(path: str, deadline: float) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(_left(deadline))
        connection.connect(path)
    except BaseException:
        connection.close()
        raise
    return connection


def _left(deadline: float) -> float:
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise TimeoutError
    return seconds
