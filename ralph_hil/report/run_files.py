"""The files that a run's record names. They lie in the working copy, so they may be gone, huge or not ours."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote


@dataclass(frozen=True)
class RunFiles:
    run_dir: Path
    page_dir: Path

    def read(self, name: str, limit_bytes: int) -> bytes:
        """At most `limit_bytes`, and nothing of a file that cannot be read."""
        path = self._inside(name)
        try:
            if path and path.is_file():
                with path.open("rb") as file:
                    return file.read(limit_bytes)
        except OSError:
            pass
        return b""

    def link(self, name: str | None) -> str | None:
        if not (path := self._inside(name) if name else None):
            return None
        try:
            return "./" + quote(os.fsencode(Path(os.path.relpath(path, self.page_dir.resolve())).as_posix()))
        except ValueError:  # On another drive.
            return path.as_uri()

    def _inside(self, name: str) -> Path | None:
        try:
            path = (self.run_dir / name).resolve(strict=True)
        except (OSError, ValueError, RuntimeError):
            return None
        return path if path.is_relative_to(self.run_dir.resolve()) else None
