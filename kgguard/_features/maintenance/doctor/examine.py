"""`kg doctor`. It stands outside the gate: it needs no role, asks no policy and records nothing.

So that it can, a check's detail holds no fact, no principal's name, no URL and no credential.
"""

import platform
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata
from pathlib import Path

from kgguard._features.maintenance.doctor import ledger, services
from kgguard._features.maintenance.doctor.report import SKIPPED, Check, Verdict, attempt, summary
from kgguard._files import shown
from kgguard._kernel import Json
from kgguard._keys.passphrases import Passphrases
from kgguard._version import __version__
from kgguard._workspace.workspace import Workspace
from kgguard.config import Config, load_config

_PACKAGES = ("graphiti-core", "ladybug", "mcp", "wasmtime")


def examine(config: Path | Config | None, env: Mapping[str, str], offline: bool) -> Json:
    """Run every check. `offline` skips those of the graph, the models and the OPA server."""
    checks = [attempt("versions", _versions)]
    opened: list[Workspace] = []

    def load() -> Verdict:
        loaded = config if isinstance(config, Config) else load_config(config, env)
        opened.append(Workspace(loaded, env, Passphrases(env, None)))
        return "ok", f"{shown(loaded.path)} is valid; groups: {', '.join(loaded.graph.groups)}"

    checks.append(attempt("config", load))
    for workspace in opened:
        try:
            checks += _checks(workspace, offline)
        finally:
            workspace.close()
    return summary(checks)


def _checks(workspace: Workspace, offline: bool) -> Iterable[Check]:
    def run(name: str, check: Callable[..., Verdict], *more: object) -> Check:
        return attempt(name, lambda: check(workspace, *more))

    files = services.graph_files(workspace.config)
    yield run("workspace", ledger.folder)
    yield run("transport", services.transport)
    yield run("reranker", services.reranker)
    yield run("embedder-model", services.embedder_model)
    yield run("embedding-dim-binding", services.index_width)
    for suffix, path, _ in files:
        yield run(f"embedder-record{suffix}", services.embedder_record, path)
    if offline:
        yield from (Check(name, *SKIPPED) for name in ("database", "llm", "embedder"))
    else:
        yield from (run(f"database{suffix}", services.database, path) for suffix, path, _ in files)
        yield run("llm", services.llm)
        yield run("embedder", services.embedder)
    yield run("settings", _supported)
    yield run("file-modes", ledger.file_modes)
    yield (head := run("ledger", ledger.head))
    on_the_ledger = {
        "pin": ledger.pin,
        "log-key": ledger.log_key,
        "policy": lambda workspace: ledger.policy(workspace, offline),
        "activation": ledger.activation,
        "local-access": ledger.local_access,
        "citations": ledger.citations,
        "erasure": ledger.erasure,
        "graph-sync": lambda workspace: services.graph_sync(workspace, files, offline),
    }
    for name, check in on_the_ledger.items():
        skipped = Check(name, "warn", "skipped, since the ledger cannot be read")
        yield skipped if head.status == "fail" else run(name, check)


def _versions() -> Verdict:
    def version(package: str) -> str:
        try:
            return metadata.version(package)
        except metadata.PackageNotFoundError:
            return "not installed"

    packages = [f"{package} {version(package)}" for package in _PACKAGES]
    python = f"python {platform.python_version()}"
    return "ok", "; ".join([f"kgguard {__version__}", *packages, python])


def _supported(workspace: Workspace) -> Verdict:
    if unsupported := workspace.config.unsupported():
        return "fail", ". ".join(unsupported)
    return "ok", "every extra that the settings need is installed"
