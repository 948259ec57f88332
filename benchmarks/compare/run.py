"""What the rows of one run share. Each thing is made when a row first asks for it."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from servers.falkordb import FalkorDB
from support.qed import Qed
from support.workspace import Workspace

from compare import building
from compare.embedder import embedder
from compare.figures import require
from compare.peers import GraphitiLocal
from compare.processes import Side, timed
from compare.sizes import Sizes


@dataclass
class Run:
    sizes: Sizes
    # For the large workspaces, and for all that ends with the run. Both are on one disk.
    keep: Path
    scratch: Path
    stack: ExitStack
    qed: Qed = field(default_factory=Qed)

    def folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def built(self, recipe: building.Recipe) -> Workspace:
        return building.place(self.keep, recipe)

    @cached_property
    def _models(self) -> str:
        return self.stack.enter_context(embedder())

    def graphiti_local(self) -> GraphitiLocal:
        """An empty installation, with a FalkorDB of its own."""
        database = FalkorDB(self.folder())
        database.start()
        self.stack.callback(database.kill)
        return GraphitiLocal(self.folder()).init(database, self._models)

    def restore(self, side: Side, facts: int) -> float:
        """Records a second, over the whole process."""
        snapshot = self.qed.snapshot(self.scratch / "snapshot.jsonl", facts)
        records = snapshot.read_bytes().count(b"\n") - 1
        signer = ("--as", "ada") if isinstance(side, Workspace) else ()
        ms, result = timed(side, "ingest", snapshot, "--restore", "--apply", *signer)
        restored = sum(result["restored"].values())
        require(restored == records, f"{side} restored {restored} of {records} records")
        return 1000 * records / ms

    @cached_property
    def loaded(self) -> tuple[Workspace, GraphitiLocal]:
        """Both sides, holding the same facts."""
        sides = Workspace(self.folder()).init(), self.graphiti_local()
        for side in sides:
            self.restore(side, self.sizes.facts)
        return sides
