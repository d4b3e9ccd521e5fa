"""Subversion 1.8 or later, in the user's own working copy."""

import posixpath
import sqlite3
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path

from ralph_hil.errors import UsageError, VcsError
from ralph_hil.workspace.ignore_rules import IgnoreRules
from ralph_hil.workspace.paths import join
from ralph_hil.workspace.svn_client import SvnClient, property_value, svn_failure, target
from ralph_hil.workspace.svn_commit import SvnCommit
from ralph_hil.workspace.svn_schedule import SCHEDULED, restore_schedule
from ralph_hil.workspace.vcs import Status, file_stamp

_SERVER_TIMEOUT_S = 60.0
_IGNORE_PROPERTIES = {"svn:ignore": "/", "svn:global-ignores": "**/"}  # as the start of a gitignore pattern


class Svn:
    name = "svn"

    def __init__(self, root: Path, top: Path) -> None:
        self.top = top
        self._root = root
        self._svn = SvnClient(root, top)
        self._prefix = "/".join(root.relative_to(top).parts)
        self._database = top / ".svn" / "wc.db"

    def position(self) -> str:
        return f"{self._svn.xml('info', '.').findtext('entry/relative-url')}@{self._highest_revision()}"

    def _highest_revision(self) -> int:
        """No svn command shows the revision of a commit that only deleted files, so this reads svn's database."""
        query = "SELECT max(revision) FROM nodes WHERE op_depth = 0 AND file_external IS NULL"
        try:
            with closing(sqlite3.connect(self._database)) as database:
                database.execute("PRAGMA query_only = ON")
                return int(database.execute(query).fetchone()[0])
        except sqlite3.Error as error:
            raise VcsError(f"Cannot read {self._database}: {error}.", "Run `svn cleanup` or `svn upgrade`.") from error

    def check_access(self) -> None:
        local = self._svn.attempt("info", ".")
        if b"W155010" in local.stderr:
            raise UsageError(
                f"{self._root} lies in the working copy {self.top}, but is not under version control.",
                "Add and commit the project first, or use --vcs none.",
            )
        if local.returncode:
            raise svn_failure("info", local)
        self._svn.run("info", "--revision", "HEAD", ".", timeout_s=_SERVER_TIMEOUT_S)

    def use_branch(self, name: str) -> None:
        """With svn the name only labels the run."""

    def status(self) -> Status:
        stamp = self.stamp()
        items = self._svn.items([""], "--verbose")
        ours = {path: item for path, item in items.items() if item.versioned and not item.external}
        properties = self._all_properties()
        return Status(
            revision=str(self._highest_revision()),
            tracked=frozenset(ours) - {""},
            modified=frozenset(path for path, item in ours.items() if item.modified and not self._is_folder(path)),
            foreign=frozenset(path for path, item in items.items() if item.external),
            prefix=self._prefix,
            ignore_rules=_ignore_rules(properties),
            scheduled={path: item.state for path, item in ours.items() if item.state in SCHEDULED},
            properties={
                path: properties.get(self._from_top(path), {}) for path, item in ours.items() if item.properties_edited
            },
            stamp=stamp,
        )

    def _is_folder(self, path: str) -> bool:
        return (self._root / path).is_dir() and not (self._root / path).is_symlink()

    def _all_properties(self) -> dict[str, dict[str, str]]:
        """By path from the top, which also gets those inherited from the repository above it."""
        found: dict[str, dict[str, str]] = {}
        for element in self._svn.xml("proplist", "--recursive", "--verbose", "--show-inherited-props", "."):
            inherited = element.find("inherited_property") is not None
            values = {child.attrib["name"]: property_value(child) for child in element}
            if not inherited:
                found.setdefault(self._from_top(self._svn.from_root(element.attrib["path"])), {}).update(values)
            elif patterns := values.get("svn:global-ignores"):
                above = found.setdefault("..", {})
                above["svn:global-ignores"] = f"{above.get('svn:global-ignores', '')}\n{patterns}"
        return found

    def _from_top(self, path: str) -> str:
        from_top = posixpath.normpath(join(self._prefix, path) or ".")
        return "" if from_top == "." else from_top

    def stamp(self) -> str:
        return file_stamp(self._database)

    def uncommitted(self) -> set[str]:
        items = self._svn.items([""])
        changed = {path for path, item in items.items() if item.modified or item.state == "unversioned"}
        folders = set(filter(self._is_folder, changed))
        new_folders = [self._root / path for path in folders if not items[path].versioned]
        inside = [file for folder in new_folders for file in folder.rglob("*") if not file.is_dir()]
        names = {file.relative_to(self._root).as_posix() for file in inside}
        return (changed - folders) | (names - self._covered(names))

    def ignored(self, paths: Collection[str]) -> set[str]:
        items = self._svn.items(paths, "--verbose", "--depth", "empty")
        return self._covered([path for path in paths if path not in items or not items[path].versioned])

    def _covered(self, untracked: Collection[str]) -> set[str]:
        """svn's own verdict would include the client's built-in list, which hides vendor libraries."""
        if not untracked:
            return set()
        rules = IgnoreRules(_ignore_rules(self._all_properties()), self._prefix)
        return {path for path in untracked if rules.cover(path)}

    def committed_content(self, path: str, revision: str) -> bytes | None:
        if revision != str(self._highest_revision()):
            return None
        result = self._svn.attempt("cat", "--revision", "BASE", target(path))
        return None if result.returncode else result.stdout

    def restore_schedule(self, status: Status, save: Callable[[bytes], None]) -> None:
        if self.stamp() != status.stamp and str(self._highest_revision()) == status.revision:
            restore_schedule(self._svn, status, save)

    def commit(self, paths: Collection[str], message: str) -> str:
        before = self._highest_revision()
        landed = SvnCommit(self._svn, paths, message).make(before)
        return f"r{landed or self._highest_revision()}"

    def recover_commit(self, position_before: str, paths: Collection[str], message: str) -> str | None:
        landed = SvnCommit(self._svn, paths, message).recover(int(position_before.rpartition("@")[2]))
        return f"r{landed}" if landed else None


def _ignore_rules(properties: dict[str, dict[str, str]]) -> dict[str, list[str]]:
    """svn matches each line against a name, so one with a slash matches nothing."""
    rules: dict[str, list[str]] = {}
    for folder, values in properties.items():
        for name, anchor in _IGNORE_PROPERTIES.items():
            for line in values.get(name, "").splitlines():
                if line.strip() and "/" not in line:
                    rules.setdefault("" if folder == ".." else folder, []).append(anchor + line.strip())
    return rules
