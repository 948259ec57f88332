"""HTTP to the configured model, and to nowhere else.

A bare transport reads no proxy setting or .netrc, follows no redirect, retries nothing and logs
no URL. OpenAI's SDK is not used, so no OPENAI_* variable has any effect.
"""

import asyncio
import base64
import json
import re
import ssl
from contextlib import aclosing
from urllib.parse import urlsplit

import httpx

from kgguard._graph.extraction import failures
from kgguard._graph.extraction.failures import TransientModelError
from kgguard._settings.models import Llm
from kgguard.errors import Failed, InvalidInput, TimedOut

_REPLY_BYTES = 16 << 20


class Endpoint:
    """Raises InvalidInput unless the `llm` section is enough to make a request."""

    def __init__(self, llm: Llm) -> None:
        url = _checked_url(llm.api_url)
        if not llm.model.strip():
            raise InvalidInput("llm.model is not set; name a model that llm.api_url serves")
        self._timeout = llm.timeout_seconds
        self._headers = {
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
            **_authorization(llm, url),
        }
        self._url = url.copy_with(userinfo=b"", fragment=None)
        self._trust = ssl.create_default_context()

    async def post(self, route: str, body: object) -> bytes:
        url = self._url.copy_with(path=f"{self._url.path.rstrip('/')}/{route}")
        request = httpx.Request("POST", url, headers=self._headers, content=json.dumps(body))
        try:
            # One deadline for the whole exchange: a timeout for each read never ends a trickle.
            async with (
                asyncio.timeout(self._timeout),
                httpx.AsyncHTTPTransport(verify=self._trust) as transport,
                aclosing(await transport.handle_async_request(request)) as response,
            ):
                reply = bytearray()
                async for chunk in response.aiter_raw():
                    reply += chunk
                    if len(reply) > _REPLY_BYTES:
                        raise failures.malformed()
        except TimeoutError:
            raise TimedOut(
                f"the model did not answer within {self._timeout:g} s; check that it is running, "
                "or raise llm.timeout_seconds"
            ) from None
        except (httpx.HTTPError, OSError) as error:
            raise _unreachable(error) from None
        if response.status_code != httpx.codes.OK:
            wait = response.headers.get("retry-after")
            raise failures.for_status(response.status_code, bytes(reply), wait)
        return bytes(reply)


def _checked_url(text: str) -> httpx.URL:
    if not text:
        raise InvalidInput(
            "llm.api_url is not set, and it has no default; set it to an OpenAI-compatible endpoint"
        )
    try:
        url = httpx.URL(text)
        # httpx lets a bad port or an unclosed bracket through; urlsplit does not.
        sound = url.scheme in ("http", "https") and url.host and urlsplit(text).port != 0
    except (httpx.InvalidURL, ValueError):
        sound = False
    if not sound or not re.fullmatch(r"[!-~]+", text):
        raise InvalidInput("llm.api_url should be an http or https URL, in ASCII with no spaces")
    return url


def _authorization(llm: Llm, url: httpx.URL) -> dict[str, str]:
    if key := llm.api_key.get_secret_value().strip():
        if not re.fullmatch(r"[ -~]+", key):
            raise InvalidInput("llm.api_key holds a line break or is not ASCII; copy it again")
        return {"Authorization": f"Bearer {key}"}
    if url.userinfo:
        pair = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        return {"Authorization": f"Basic {pair}"}
    return {}


def _unreachable(error: BaseException) -> Failed:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Failed(
                "the certificate of the model's endpoint is not trusted; check llm.api_url, or "
                "name your authority's certificate in SSL_CERT_FILE",
                code="model_untrusted",
            )
        cause = cause.__cause__ or cause.__context__
    return TransientModelError(
        "the connection to the model failed or was dropped; check llm.api_url, and that the "
        "server is running",
        code="model_unreachable",
    )
