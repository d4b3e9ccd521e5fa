"""Real git and svn working copies behind one set of helpers."""

import os
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

UTF8 = {"LC_ALL": "C.UTF-8"}


def sh(folder, *command, check=True):
    result = subprocess.run(command, cwd=folder, capture_output=True, env={**os.environ, **UTF8})
    assert not (check and result.returncode), result.stderr.decode()
    return result.stdout.decode()


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def read_tree(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_symlink() or path.is_file())
    return {
        path.relative_to(folder).as_posix(): f"-> {path.readlink()}".encode()
        if path.is_symlink()
        else path.read_bytes()
        for path in paths
        if not {".git", ".svn"} & set(path.relative_to(folder).parts)
    }


class Copy:
    """`top` is the working copy, and `root` the project in it."""

    def __init__(self, base, files, subfolder=""):
        self.base = Path(base)
        self.top = self.base / "copy"
        self.root = self.top / subfolder
        self.subfolder = subfolder
        self.create()
        self.write(files)
        self.commit_all("start")

    def write(self, files):
        write(self.root, files)

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def run(self, *arguments, check=True):
        return sh(self.root, self.kind, *arguments, check=check)

    def committed(self, revision="HEAD"):
        """The project's files in a fresh checkout."""
        return read_tree(self.checkout(revision))

    def install_hook(self, name, script):
        self.hook_path(name).parent.mkdir(exist_ok=True)
        self.hook_path(name).write_text(f"#!/bin/sh\nPATH={os.environ['PATH']!r}\n{script}\n")
        self.hook_path(name).chmod(0o755)


class GitCopy(Copy):
    kind = "git"

    def create(self):
        sh(self.base, "git", "init", "-q", "--template=", "-b", "main", "copy")
        with (self.top / ".git/config").open("a") as config:
            config.write("[user]\nname = Test\nemail = test@example.invalid\n[gc]\nauto = 0\n")

    def hook_path(self, name):
        return self.top / ".git/hooks" / name

    def commit_all(self, message):
        sh(self.top, "git", "add", "-A")
        sh(self.top, "git", "commit", "-qm", message)

    def ignore(self, *patterns):
        self.write({".gitignore": "".join(f"{pattern}\n" for pattern in patterns)})

    def revert(self, *paths):
        self.run("checkout", "HEAD", "--", *paths)

    def status(self):
        return sorted(sh(self.top, "git", "-c", "core.quotePath=false", "status", "--porcelain", "-uall").splitlines())

    def messages(self):
        return [message.strip() for message in self.run("log", "--reverse", "-z", "--format=%B").split("\0")[1:-1]]

    def revisions(self):
        return self.run("rev-list", "--reverse", "HEAD").split()[1:]

    def checkout(self, revision="HEAD"):
        folder = Path(tempfile.mkdtemp(dir=self.base))
        sh(self.top, "git", "clone", "-q", "--template=", "--no-checkout", ".", str(folder))
        sh(folder, "git", "checkout", "-q", "--detach", revision)
        return folder / self.subfolder


class SvnCopy(Copy):
    kind = "svn"

    def create(self):
        self.repository = self.base / "repository"
        self.url = self.repository.as_uri()
        sh(self.base, "svnadmin", "create", "repository")
        sh(self.base, "svn", "checkout", "-q", self.url, "copy")

    def hook_path(self, name):
        return self.repository / "hooks" / name

    def commit_all(self, message):
        sh(self.top, "svn", "add", "-q", "--force", ".")
        sh(self.top, "svn", "commit", "-qm", message)
        sh(self.top, "svn", "update", "-q")

    def ignore(self, *patterns):
        self.run("propset", "svn:global-ignores", "\n".join(patterns), ".")

    def revert(self, *paths):
        self.run("revert", "-R", *paths)

    def status(self):
        return sorted(
            " ".join(line.split()) for line in sh(self.top, "svn", "status", "--ignore-externals").splitlines()
        )

    def _log(self):
        return ElementTree.fromstring(sh(self.base, "svn", "log", "--xml", "-r", "1:HEAD", self.url))[1:]

    def messages(self):
        return [entry.findtext("msg").strip() for entry in self._log()]

    def revisions(self):
        return [entry.get("revision") for entry in self._log()]

    def checkout(self, revision="HEAD"):
        folder = Path(tempfile.mkdtemp(dir=self.base))
        sh(self.base, "svn", "checkout", "-q", "--ignore-externals", "-r", revision, self.url, str(folder))
        return folder / self.subfolder

    def colleague_commits(self, files):
        folder = self.checkout()
        write(folder, files)
        sh(folder, "svn", "add", "-q", "--force", ".")
        sh(folder, "svn", "commit", "-qm", "colleague")


COPIES = {"git": GitCopy, "svn": SvnCopy}
