"""Where the sidecar listens."""

import ipaddress
import ssl
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Address:
    socket_path: str | None = None
    host: str = "localhost"
    port: int = 0
    authority: str = "localhost"
    tls: ssl.SSLContext | None = None


def parse_address(text: str, ca_file: str | None) -> Address:
    """Beyond loopback TLS is used, so that a token leaves in the clear only under `http://`."""
    if text.startswith("unix:"):
        return Address(socket_path=text.removeprefix("unix:").removeprefix("//"))
    url = urlsplit(text if "://" in text else f"//{text}")
    port = url.port or {"http": 80, "https": 443}.get(url.scheme)
    if url.scheme not in ("", "http", "https") or not url.hostname or not port:
        raise ValueError(f"the address is {text!r}; expected HOST:PORT or unix:PATH")
    is_plain = url.scheme == "http" if url.scheme else _is_local(url.hostname) and not ca_file
    tls = None if is_plain else ssl.create_default_context(cafile=ca_file)
    return Address(host=url.hostname, port=port, authority=url.netloc, tls=tls)


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
