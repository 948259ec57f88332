"""Which engine decides, and how the activated policy gets to an OPA server."""

from contextlib import suppress
from typing import TYPE_CHECKING

from kgguard._files import shown
from kgguard._gate.active_policy import active_modules
from kgguard._gate.findings import FAULTS
from kgguard._policy.opa import Fault, OpaEngine
from kgguard._policy.rego import Engine, Modules
from kgguard.errors import KgguardError

if TYPE_CHECKING:
    from kgguard._gate.site import Site
    from kgguard._policy.opa_server import OpaServer

_NOT_TAKEN = (
    "the OPA server would not take the policy",
    "run `opa check` on it, and remove any bundle, module or data there that claims its packages",
)


def configured_engine(site: "Site") -> Engine:
    settings, cache = site.config.policy, site.home / "cache"
    if settings.engine == "embedded":
        return Engine(settings.timeout_seconds, cache)

    def connect() -> "OpaServer":
        site.require_supported()
        from kgguard._policy.opa_server import OpaServer

        token = settings.token.get_secret_value()
        return OpaServer(settings.url, token, settings.ca_file, settings.timeout_seconds)

    def when_missing() -> None:
        if settings.publish == "when-missing":
            with suppress(KgguardError, Fault):
                _send(site, replace=False)

    return OpaEngine(settings.timeout_seconds, cache, connect, when_missing)


def publish(site: "Site") -> list[str]:
    """After an activation, which stands whatever happens here. Returns warnings."""
    settings = site.config.policy
    if settings.engine != "opa":
        return []
    try:
        if settings.publish_dir:
            _write(site)
        if settings.publish == "never" or _send(site, replace=True):
            return []
        cause, fix = _NOT_TAKEN
    except Fault as fault:
        cause, fix = FAULTS[fault.args[0]]
    except KgguardError as error:
        return [f"the policy is active, but was not published: {error}"]
    return [
        f"the policy is active, but was not published, since {cause}; {fix}, then run "
        "`kg policy activate` again"
    ]


def _active(site: "Site") -> Modules:
    with site.ledger.view() as view:
        return active_modules(view)


def _send(site: "Site", replace: bool) -> bool:
    assert isinstance(site.engine, OpaEngine)
    # The policy is read under the lock, or a call that began before an activation could put the
    # old one back.
    with site.lock("policy"):
        return site.engine.server.publish(_active(site), replace)


def _write(site: "Site") -> None:
    from kgguard._policy.modules import write_modules

    folder = site.config.policy.publish_dir
    assert folder is not None
    try:
        write_modules(folder, _active(site))
    except OSError as error:
        raise KgguardError(
            f"cannot write to {shown(folder)}: {error.strerror}; check policy.publish_dir"
        ) from None
