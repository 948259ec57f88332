"""OPA's REST API, through opa-python-client. Its errors may quote a credential, so none leaves."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import orjson
import requests
from opa_client import OpaClient  # type: ignore[import-untyped]
from requests.adapters import HTTPAdapter

from kgguard._policy.modules import package_roots
from kgguard._policy.opa import Fault
from kgguard._policy.rego import Modules

# Of the IDs under which modules are published.
_PREFIX = "kgguard/"
_CONNECTIONS = 64


def _same(source: str) -> str:
    return source.removeprefix("\ufeff").replace("\r\n", "\n")


@lru_cache(8)
def _roots(sources: tuple[str, ...]) -> frozenset[str]:
    return package_roots(sources)


def _check(response: requests.Response, **_: object) -> None:
    if response.status_code in (401, 403) or response.is_redirect:
        raise Fault("policy_server_refused")


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except Fault:
        raise
    except requests.exceptions.SSLError:
        raise Fault("policy_server_untrusted") from None
    except requests.ReadTimeout:
        raise Fault("policy_server_slow") from None
    except Exception:
        # That includes a reply which is not OPA's, as from a proxy with nothing behind it.
        raise Fault("policy_server_down") from None


class _Client(OpaClient):  # type: ignore[misc]
    def _init_session(self) -> requests.Session:
        """No retry, no redirect, and no proxy or .netrc from the environment."""
        session = requests.Session()
        session.trust_env = False
        session.headers.update(self.headers or {})
        session.hooks["response"].append(_check)
        session.verify = self.ssl
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(pool_maxsize=_CONNECTIONS))
        return session

    def modules(self) -> Any:
        """The client's own listing leaves out the source."""
        response = self._session.get(f"{self.root_url}/policies", timeout=self.timeout)
        response.raise_for_status()
        return orjson.loads(response.content)["result"]


class OpaServer:
    """Each method raises `Fault`, and nothing else."""

    def __init__(self, url: str, token: str, ca_file: Path | None, timeout: float) -> None:
        self._ca_file = ca_file
        self._client = _Client(ssl=str(ca_file) if ca_file else True, token=token, timeout=timeout)
        self._client.root_url = f"{url.rstrip('/')}/v1"

    def _require_ca(self) -> None:
        if self._ca_file and not os.access(self._ca_file, os.R_OK):
            raise Fault("policy_server_untrusted")

    def decision(self, policy_input: Mapping[str, Any]) -> Any:
        """The value of `data.kgguard.decision`, or None if it is undefined or in error."""
        self._require_ca()
        with _faults():
            try:
                strict = {"strict-builtin-errors": "true"}
                reply = self._client.query_rule(dict(policy_input), "kgguard", "decision", strict)
            except requests.HTTPError as error:
                if error.response is not None and error.response.status_code == 500:
                    return None
                raise
            return reply.get("result")

    def differences(self, modules: Modules) -> tuple[list[str], list[str]]:
        """The names of the modules that it lacks, and the IDs of those that it should not hold.

        Modules are matched by their text, since an ID depends on how the module was loaded.
        Another application's packages are no concern of ours.
        """
        self._require_ca()
        roots = _roots(tuple(modules.values()))
        with _faults():
            held = {
                each["id"]: _same(each["raw"])
                for each in self._client.modules()
                if each["ast"]["package"]["path"][1]["value"] in roots
            }
        wanted = {name: _same(source) for name, source in modules.items()}
        absent = [name for name, source in wanted.items() if source not in held.values()]
        return absent, [name for name, source in held.items() if source not in wanted.values()]

    def publish(self, modules: Modules, replace: bool) -> bool:
        """Whether it now holds just these. Only with `replace` is a module removed or changed."""
        absent, foreign = self.differences(modules)
        if foreign and not replace:
            return False
        if replace and (absent or foreign):
            # All go, since OPA will not remove a module while another calls its functions.
            with _faults():
                ours = [m["id"] for m in self._client.modules() if m["id"].startswith(_PREFIX)]
            names = map(partial(quote, safe="/"), {*ours, *foreign})
            _in_any_order(partial(self._client.delete_policy, name) for name in names)
            absent, _ = self.differences(modules)
        put = partial(self._client.update_policy_from_string, rego_compat=False)
        _in_any_order(partial(put, modules[name], _PREFIX + name) for name in absent)
        return self.differences(modules) == ([], [])


def _in_any_order(steps: Iterable[Callable[[], object]]) -> None:
    """OPA compiles after each step, so one may fail until another has been taken."""

    def fails(step: Callable[[], object]) -> bool:
        with _faults():
            try:
                step()
            except (Fault, OSError):
                raise
            except Exception:
                return True
        return False

    pending = list(steps)
    while len(failed := list(filter(fails, pending))) not in (0, len(pending)):
        pending = failed
