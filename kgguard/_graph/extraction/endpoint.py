"""HTTP to the configured model. OpenAI's SDK is not used, so no OPENAI_* variable has effect."""

import functools
import json
import re
import ssl
import threading

import httpx

from kgguard._graph.extraction import failures
from kgguard._http_client import HttpClient, HttpError, TooLarge, TooSlow, Untrusted, bearer
from kgguard._settings.base import http_url
from kgguard._settings.models import Llm
from kgguard.errors import Failed, InvalidInput, TimedOut

_REPLY_BYTES = 16 << 20


class Endpoint:
    """Raises InvalidInput unless the `llm` section is enough to make a request."""

    def __init__(self, llm: Llm) -> None:
        url, key = _checked_url(llm.api_url), llm.api_key.get_secret_value().strip()
        if not llm.model.strip():
            raise InvalidInput("llm.model is not set; name a model that llm.api_url serves")
        if not re.fullmatch(r"[ -~]*", key):
            raise InvalidInput("llm.api_key holds a line break or is not ASCII; copy it again")
        if key:  # It takes the place of a login in the URL.
            url = url.copy_with(userinfo=b"")
        tls = functools.cache(ssl.create_default_context)
        self._client = HttpClient(str(url), bearer(key), tls=tls, error_bodies=True)
        self._timeout = llm.timeout_seconds

    def post(self, route: str, body: object, cancel: threading.Event) -> bytes:
        """The body of a reply of status 200, from one try. Setting `cancel` ends the wait."""
        data = json.dumps(body).encode()
        try:
            reply = self._client.request(
                "POST", f"/{route}", data, timeout=self._timeout, limit=_REPLY_BYTES, cancel=cancel
            )
        except TooSlow:
            raise TimedOut(
                f"the model did not answer within {self._timeout:g} s; check that it is running, "
                "or raise llm.timeout_seconds"
            ) from None
        except TooLarge:
            raise failures.malformed() from None
        except Untrusted:
            raise Failed(
                "the certificate of the model's endpoint is not trusted; check llm.api_url, or "
                "name your authority's certificate in SSL_CERT_FILE",
                code="model_untrusted",
            ) from None
        except HttpError:
            raise failures.TransientModelError(
                "the connection to the model failed or was dropped; check llm.api_url, and that "
                "the server is running",
                code="model_unreachable",
            ) from None
        if reply.status != 200:
            raise failures.for_status(reply.status, reply.body, reply.headers.get("Retry-After"))
        return reply.body


def _checked_url(text: str) -> httpx.URL:
    if not text:
        raise InvalidInput(
            "llm.api_url is not set, and it has no default; set it to an OpenAI-compatible endpoint"
        )
    try:
        return httpx.URL(http_url(text))
    except (httpx.InvalidURL, ValueError):
        raise InvalidInput(
            "llm.api_url should be an http or https URL, in ASCII with no spaces"
        ) from None
