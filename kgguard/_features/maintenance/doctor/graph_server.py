"""The doctor's checks of a graph that is in Neo4j or FalkorDB. They write nothing."""

from kgguard._features.maintenance.doctor.report import Verdict
from kgguard._projections.server import NotOurs, ServerBackend
from kgguard._store.queries.positions import every_group, wanted_position
from kgguard._workspace.read_only import ReadOnlyWorkspace


def database(server: ServerBackend) -> Verdict:
    """Log in and run a query. Raises if the server refuses or does not answer."""
    server.connection.ping()
    return "ok", f"{server.connection.name} accepts the login and answers a query"


def graph_sync(workspace: ReadOnlyWorkspace, server: ServerBackend) -> Verdict:
    """Compare each group's owner, embedder and position with ours. It reads no row."""
    warnings = []
    with workspace.ledger.view() as view:
        for name in every_group(view):
            wanted, projection = wanted_position(view, [name]), server.index(view, name)
            try:
                marker = projection.claim()
            except NotOurs as refusal:
                if wanted:
                    raise
                if name in view.roster.groups:
                    warnings.append(str(refusal))
                continue
            if drift := projection.embedder_drift(marker):
                return "fail", drift
            if marker.position != wanted:
                warnings.append(
                    "the graph is behind the ledger; the next search or drain catches it up"
                )
    if warnings:
        return "warn", warnings[0]
    return "ok", "the graph holds the ledger's last change; `kg audit drift` compares every row"
