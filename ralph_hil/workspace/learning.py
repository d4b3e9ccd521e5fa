"""Learning what is a build product by watching what the gate's commands write."""

import os

from ralph_hil.workspace.paths import folders_of, is_code
from ralph_hil.workspace.products import Products
from ralph_hil.workspace.scope import Scope
from ralph_hil.workspace.snapshot import Snapshot
from ralph_hil.workspace.tree import Tree


class GateWatch:
    """`snapshot` has no files if none has been taken yet."""

    def __init__(self, tree: Tree, products: Products, scope: Scope, snapshot: Snapshot) -> None:
        self._tree = tree
        self._products = products
        self._scope = scope
        self._snapshot = snapshot
        self._before = scope.list()
        self._code = {
            path: tree.entry(path, status).digest for path, status in self._before.files.items() if is_code(path)
        }

    def learn(self) -> None:
        after, products = self._scope.list(), self._products
        written = {path: status for path, status in after.files.items() if self._was_written(path, status)}
        for path, status in written.items():
            if path in self._snapshot.files and self._snapshot.protection.covers(path):
                continue  # A test that rewrites a protected file does not free it.
            if not is_code(path):
                products.written_files.add(path)
            elif self._is_generated(path, digest := self._tree.entry(path, status).digest):
                products.generated_code[path] = digest
        made = after.folders - self._before.folders - folders_of(self._snapshot.status.tracked)
        products.made_folders |= made
        if written or made:
            products.save()

    def _was_written(self, path: str, status: os.stat_result) -> bool:
        before = self._before.files.get(path)
        # Not ctime: a build that only sets a script's mode has not made it.
        return before is None or (before.st_mtime_ns, before.st_size) != (status.st_mtime_ns, status.st_size)

    def _is_generated(self, path: str, digest: str) -> bool:
        """A build may also touch or format sources. Code is the gate's only if nobody's edit went into it."""
        before = self._code.get(path)
        if before is None:
            return True
        if before == digest:
            return False
        snapshot = self._snapshot
        if path not in snapshot.status.tracked and (path in self._products.generated_code or not snapshot.files):
            return True
        if self._products.generated_code.get(path) == before:
            return True
        untouched = not snapshot.files or (path in snapshot.files and snapshot.files[path].digest == before)
        return untouched and path not in snapshot.status.modified
