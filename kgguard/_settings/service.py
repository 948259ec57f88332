"""The `service` section."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator

from kgguard._settings.base import AbsolutePath, Section, Timeout, listed, section
from kgguard._settings.server import Tls

UNIX = "unix:"
# sun_path holds 104 bytes on macOS and 108 on Linux.
_SOCKET_BYTES = 103


def _address(url: str) -> str:
    if url.startswith(UNIX):
        path = "/" + url.removeprefix(UNIX).lstrip("/")
        if not re.fullmatch(r"unix:/+[^/\0][^\0]*", url) or len(path.encode()) > _SOCKET_BYTES:
            raise ValueError(f"should be unix: and a full path of at most {_SOCKET_BYTES} bytes")
        return UNIX + path
    if url.lower().startswith("http:"):
        raise ValueError("is plain http, which anyone on the way could read; use https:// or unix:")
    try:
        sound = re.fullmatch(r"https://[\w.:\[\]-]+/?", url, re.ASCII) and urlsplit(url).hostname
        _ = urlsplit(url).port
    except ValueError:
        sound = None
    if not sound:
        raise ValueError("should be unix:/path/to/socket or https://host:port, with nothing more")
    return url.rstrip("/")


Address = Annotated[str, AfterValidator(_address)]


class Service(Section):
    """Serving the workspace from a dedicated OS account, and reaching it as a client."""

    url: Address | None = None
    ca: AbsolutePath | None = None
    trust: AbsolutePath | None = None
    timeout_seconds: Timeout = 30.0
    listen: Annotated[tuple[Address, ...], BeforeValidator(listed)] = ()
    tls: Tls = section()
    signing_seconds: Timeout = 10.0
    upload_dir: AbsolutePath | None = None
