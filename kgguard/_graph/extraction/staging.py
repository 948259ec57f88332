"""The private folder that holds an extractor's staging graphs, and goes when it does."""

import shutil
import tempfile
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

from kgguard._files import folder_lock
from kgguard._graph import private_files

_PREFIX = "staging-"


class StagingFolder:
    """The owner holds a lock on the folder, so one that can be locked was left by a crash."""

    def __init__(self, parent: Path) -> None:
        private_files.make_folder(parent)
        # Held so that no one sweeps a folder between its creation and its lock.
        with folder_lock(parent):
            for folder in parent.glob(f"{_PREFIX}*"):
                with suppress(OSError), folder_lock(folder, timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)
            self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            self.path.chmod(0o700)
            held = ExitStack()
            held.enter_context(folder_lock(self.path))
        held.callback(shutil.rmtree, self.path, ignore_errors=True)
        self.remove = weakref.finalize(self, held.close)
