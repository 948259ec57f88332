"""The doctor's checks of what the configuration points to: the graph, the models, the server."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from kgguard._addresses import is_loopback
from kgguard._features.maintenance.doctor import graph_server
from kgguard._features.maintenance.doctor.report import SKIPPED, Verdict
from kgguard._files import shown
from kgguard._graph import deadline
from kgguard._graph.embedder import probe
from kgguard._graph.embedding import configured_embedder
from kgguard._graph.fingerprint import embedder_drift, recorded_embedder
from kgguard._graph.ladybug.graph import LadybugGraph
from kgguard._graph.ladybug.layout import graph_path
from kgguard._projections.projections import projections_of
from kgguard._settings.sections import http_url
from kgguard._store.queries.records import Records
from kgguard._workspace.read_only import ReadOnlyWorkspace
from kgguard.audit._encoding import timestamp
from kgguard.config import Config


class GraphFile(NamedTuple):
    """A graph's file. `suffix` follows a check's name, where each group has a file of its own."""

    suffix: str
    path: Path
    group: str | None


def graph_files(config: Config) -> list[GraphFile]:
    """One file, or one for each group under that layout. They need not exist."""
    if config.database.provider != "ladybug" or config.database.ladybug.layout == "single":
        return [GraphFile("", config.database.ladybug.path, None)]
    return [GraphFile(f"[{g}]", graph_path(config, g), g) for g in config.graph.groups]


def transport(workspace: ReadOnlyWorkspace) -> Verdict:
    """Whether the MCP server can start, and whether other machines can reach it."""
    server = workspace.config.server
    if server.transport == "stdio":
        return "ok", "stdio, which opens no port"
    where = f"streamable-http on {server.host}:{server.port}"
    if not (server.auth.token or server.auth.tokens):
        with workspace.ledger.view() as view:
            expiries = [each.expires for each in view.roster.tokens.values()]
        now = timestamp(workspace.sources.now())
        if not any(each is None or each > now for each in expiries):
            return "fail", f"{where} has no live token, and will not start; run `kg token create`"
    if not is_loopback(server.host):
        return "warn", f"{where} is reachable from other machines; put a TLS proxy in front of it"
    return "ok", f"{where}, for token holders only"


def reranker(workspace: ReadOnlyWorkspace) -> Verdict:
    """Whether the reranker's packages are installed. No model is loaded."""
    provider = workspace.config.reranker.provider
    if provider == "passthrough":
        return "ok", "passthrough, which calls no model"
    if not workspace.config.reranker.is_remote and not find_spec("onnxruntime"):
        return "fail", f"{provider} needs onnxruntime; run pip install 'kgguard[onnx]'"
    return "ok", f"{provider} is configured; `kg verify` tries it"


def embedder_model(workspace: ReadOnlyWorkspace) -> Verdict:
    """Which embedder is used, with a warning if `embedder.model` has no effect."""
    settings, name = workspace.config.embedder, configured_embedder(workspace.config).name
    if settings.provider == "auto" and settings.model and not settings.api_url:
        return "warn", (
            f"embedder.model is set, but with no api_url or provider the built-in {name} is used"
        )
    return "ok", f"{name}, by the {settings.chosen} provider"


def index_width(workspace: ReadOnlyWorkspace) -> Verdict:
    """The width at which vectors are stored."""
    width = configured_embedder(workspace.config).dimensions
    return "ok", f"vectors are stored at {width} dimensions"


def embedder_record(workspace: ReadOnlyWorkspace, path: Path) -> Verdict:
    """Whether the configured embedder is the one that wrote this graph."""
    if projections_of(workspace).server:
        return "ok", "the graph server keeps the record, and graph-sync compares it"
    model = configured_embedder(workspace.config)
    if drift := embedder_drift(path, model=model.name, dimensions=model.dimensions):
        return "fail", drift
    if recorded_embedder(path):
        return "ok", f"{model.name} ({model.dimensions} dimensions) wrote this graph"
    if path.exists():
        return "warn", "no embedder is recorded for this graph; the next write records it"
    return "ok", "there is no graph yet; its first write records the embedder"


def database(workspace: ReadOnlyWorkspace, path: Path) -> Verdict:
    """Whether the graph can be opened. Another tool's file is left alone."""
    if server := projections_of(workspace).server:
        return graph_server.database(server)
    if not path.exists():
        return "ok", f"{shown(path)} is made by the first write"
    if not _is_ours(path):
        return "warn", (
            f"{shown(path)} was not opened, since kgguard has not written it; if it is "
            "graphiti-local's, see `kg migrate`"
        )
    _position(workspace, path)
    return "ok", f"{shown(path)} is a sound Ladybug file"


def graph_sync(
    workspace: ReadOnlyWorkspace, files: Sequence[GraphFile], offline: bool = False
) -> Verdict:
    """Whether the graph holds the ledger's last change."""
    if server := projections_of(workspace).server:
        return SKIPPED if offline else graph_server.graph_sync(workspace, server)
    with workspace.ledger.view() as view:
        every = {group for roster in view.head.authority.rosters for group in roster.groups}
        wanted = {}
        for file in files:
            applied = map(Records(view).last_applied, [file.group] if file.group else every)
            if seq := max(filter(None, applied), default=0):
                wanted[file.path] = f"{seq}:{view.entry(seq).nonce}"
    if any(not _position(workspace, path).startswith(at) for path, at in wanted.items()):
        return "warn", (
            "the graph is behind the ledger; the next drain or `kg rebuild --apply` catches it up"
        )
    return "ok", "the graph holds the ledger's last change; `kg audit drift` compares every row"


def _is_ours(path: Path) -> bool:
    """Checking a file can replay its write-ahead log, which we must not do to another tool's."""
    return path.with_name(f"{path.name}.d").is_dir()


def _position(workspace: ReadOnlyWorkspace, path: Path) -> str:
    graph = LadybugGraph(path, timeout=workspace.config.graph.query_timeout_seconds)
    return graph.position() if _is_ours(path) else ""


def embedder(workspace: ReadOnlyWorkspace) -> Verdict:
    """Whether a live vector has the configured width."""
    model = configured_embedder(workspace.config)
    with deadline.within(workspace.config.graph.query_timeout_seconds):
        return "ok", f"{model.name} returns {probe(model)} dimensions"


def llm(workspace: ReadOnlyWorkspace) -> Verdict:
    """Whether the endpoint answers GET /models, which costs no tokens."""
    settings, timeout = workspace.config.llm, workspace.config.graph.query_timeout_seconds
    if not settings.api_url:
        return "ok", "none is configured, so ingestion takes each sentence as a fact"
    from kgguard._http_client import HttpClient, HttpError, TooSlow, bearer

    try:
        client = HttpClient(http_url(settings.api_url), bearer(settings.api_key.get_secret_value()))
        status = client.request("GET", "/models", timeout=deadline.left(timeout), limit=0).status
    except TooSlow:
        raise deadline.late("the llm") from None
    except (ValueError, HttpError):
        return "fail", "the llm cannot be reached; check llm.api_url, and that it is running"
    if status == 200:
        return "ok", "its endpoint answers a request for its models"
    setting = "llm.api_key" if status in (401, 403) else "llm.api_url"
    return "fail", f"the llm answered a request for its models with HTTP {status}; check {setting}"
