"""The command that serves the review console."""

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kgguard.cli import _collector
from kgguard.cli._session import Session, command
from kgguard.cli._terminal import as_json, write
from kgguard.errors import Denied

if TYPE_CHECKING:
    from kgguard.guard import Guard

app = typer.Typer()


@command(app, "console", None)
def console(
    session: Session,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 0,
    host: Annotated[str, typer.Option(help="Any other than localhost needs TLS.")] = "localhost",
    tls_cert: Annotated[Path | None, typer.Option(help="The certificate chain, as PEM.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its private key.")] = None,
    origin: Annotated[str | None, typer.Option(help="The https URL that browsers use.")] = None,
    idle_minutes: Annotated[float, typer.Option(help="End a session that is this idle.")] = 15,
) -> None:
    """Serve the review console, and print a link that opens it once.

    Example: kg console --as ada
    """
    from kgguard.console import serve_console
    from kgguard.console._server import is_loopback
    from kgguard.guard import Guard

    # The key is unlocked twice, and the passphrase is typed once.
    prompt = cache(session.prompt) if session.prompt else None
    opener = partial(Guard, session.config, prompt=prompt, via="console")
    # With no link, no session is the launcher's, so their key stays locked.
    name = _launcher(opener, session.principal) if is_loopback(host) else "local"
    with opener(principal=name) as guard:
        _collector.for_a_server()
        serve_console(
            guard,
            lambda ready: write(sys.stdout, as_json(ready)),
            host=host,
            port=port,
            tls_cert=tls_cert,
            tls_key=tls_key,
            origin=origin,
            idle_minutes=idle_minutes,
        )


def _launcher(opener: "Callable[..., Guard]", named: str | None) -> str:
    """Settled once, so that a session is not `local` for one page and a person for the next."""
    with opener(principal=named, use_only_key=True) as guard:
        try:
            return str(guard.whoami()["principal"])
        except Denied as error:
            if error.code != "key_locked" or named or os.environ.get("KGGUARD_PRINCIPAL"):
                raise
            write(sys.stderr, as_json({"warning": f"the console opens as local; {error}"}))
            return "local"
