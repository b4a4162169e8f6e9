"""A call as HTTP/1.1 bytes. It does no I/O, so the plain and the asyncio transport share it."""

import json

import httptools

from ._address import Address
from ._messages import CallError, Json

READ_BYTES = 64 * 1024


class RequestWriter:
    def __init__(self, address: Address, token: str | None) -> None:
        self._headers = f"Host: {address.authority}\r\nContent-Type: application/json\r\n"
        if token:
            if len(token.split()) != 1:
                raise ValueError("a token is one word")
            self._headers += f"Authorization: Bearer {token.strip()}\r\n"

    def write(self, method: str, message: Json) -> bytes:
        body = json.dumps(message)
        return (
            f"POST /bandit.v1.BanditService/{method} HTTP/1.1\r\n"
            f"{self._headers}Content-Length: {len(body)}\r\n\r\n{body}"
        ).encode()


class ResponseReader:
    """Reads one response. httptools calls the `on_` methods."""

    def __init__(self) -> None:
        self.is_complete = False
        self._body = bytearray()
        self._parser = httptools.HttpResponseParser(self)

    def on_body(self, data: bytes) -> None:
        self._body += data

    def on_message_complete(self) -> None:
        self.is_complete = True

    def feed(self, data: bytes) -> None:
        if not data:
            raise ConnectionResetError("the connection was closed")
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError as error:
            raise CallError("unknown", f"the answer is not HTTP: {error}") from error

    def message(self) -> Json:
        status = self._parser.get_status_code()
        # The parser refers to this reader, so only the garbage collector could free the pair.
        del self._parser
        try:
            message: Json = json.loads(self._body.decode())
            if status == 200:
                return message
            raise CallError(message["code"], message["message"])
        except (ValueError, LookupError, TypeError) as error:
            raise CallError("unknown", f"HTTP {status}, not from banditd") from error


def unreachable(error: OSError) -> CallError:
    if isinstance(error, TimeoutError):
        return CallError("deadline_exceeded", "banditd did not answer in time")
    return CallError("unavailable", f"cannot reach banditd: {error}")
