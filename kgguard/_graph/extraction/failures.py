"""How a call to a model fails. No message repeats what the endpoint sent, or its URL."""

import math
import time
from email.utils import parsedate_to_datetime

from kgguard.errors import Failed

_LONGEST_WAIT_SECONDS = 300.0


class TransientModelError(Failed):
    """Worth another try. `retry_after` is the wait in seconds that the endpoint asked for."""

    default_code = "model_transient"

    def __init__(
        self, message: str, *, code: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message, code=code)
        self.retry_after = retry_after


def malformed() -> TransientModelError:
    """The error for a reply that does not fit the API or the schema."""
    return TransientModelError(
        "the model's answer is not the JSON that was asked for; try again, and if it lasts check "
        "llm.api_url and llm.structured_output_mode, or use a more capable model",
        code="model_malformed",
    )


def truncated() -> TransientModelError:
    """The error for an answer that ran into the token limit."""
    return TransientModelError(
        "the model's answer was cut off; raise llm.max_tokens, or split the document with "
        "--max-chars",
        code="model_truncated",
    )


def declined() -> Failed:
    """The error for a refusal by the model or its content filter."""
    return Failed(
        "the model declined to answer; change the document, or use another model",
        code="model_declined",
    )


def for_status(status: int, body: bytes, retry_after: str | None) -> Failed:
    """Servers quote keys and prompts in their errors, so the body is only searched for codes."""
    said = f"the model's endpoint answered HTTP {status}"
    if b'"insufficient_quota"' in body:
        return Failed(f"{said}: the account is out of credit; add some", code="model_quota")
    if status in (408, 409, 425, 429) or (status >= 500 and status != 501):
        cause = "its rate limit was reached" if status == 429 else "it is busy or failing"
        return TransientModelError(
            f"{said}: {cause}; try again later",
            code="model_rate_limited" if status == 429 else "model_unavailable",
            retry_after=_seconds(retry_after),
        )
    if status in (401, 403):
        return Failed(f"{said}: it refused the credentials; check llm.api_key", code="model_auth")
    if status in (404, 405, 501) or b'"model_not_found"' in body:
        return Failed(
            f"{said}: it has no such model or route; check llm.model (with Ollama, pull it first), "
            "llm.api_mode, and llm.api_url, which usually ends in /v1",
            code="model_not_found",
        )
    if status == 413 or b'"context_length_exceeded"' in body:
        return Failed(
            f"{said}: the prompt is too long; split the document with --max-chars",
            code="model_prompt_too_long",
        )
    if 300 <= status < 400:
        return Failed(
            f"{said}: a redirect, which is never followed; put the final URL in llm.api_url",
            code="model_redirect",
        )
    return Failed(
        f"{said}: it refused the request; check that the model accepts llm.structured_output_mode, "
        "llm.temperature, llm.max_tokens and llm.api_mode as they are set",
        code="model_bad_request",
    )


def _seconds(retry_after: str | None) -> float | None:
    """RFC 9110 section 10.2.3: a number of seconds, or a date."""
    try:
        seconds = float(retry_after or "")
    except ValueError:
        try:
            seconds = parsedate_to_datetime(retry_after or "").timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return None if math.isnan(seconds) else min(max(seconds, 0.0), _LONGEST_WAIT_SECONDS)
