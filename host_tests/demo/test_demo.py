"""`ralph-hil demo`, from the checkout and from an installed package."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest

from host_tests.fixture.builder import FIXTURE, REPOSITORY, make
from ralph_hil.cli.app import main
from ralph_hil.demo import sources
from ralph_hil.demo.agent import agent_command
from ralph_hil.errors import UsageError

STORIES = json.loads((REPOSITORY / ".ralph/prd.json").read_bytes())["userStories"][:5]
SUBJECTS = ["Start from the skeleton", *(f"feat: {story['id']} - {story['title']}" for story in STORIES)]
BIN = "Scripts" if sys.platform == "win32" else "bin"


def run(*command, cwd=None):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=280)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def sources_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    names = {path.relative_to(folder).as_posix(): path for path in paths}
    return {name: path.read_text() for name, path in names.items() if not name.startswith("build/")}


def subjects(root, vcs):
    if vcs == "git":
        return run("git", "log", "--reverse", "--format=%s", cwd=root).splitlines()
    log = ElementTree.fromstring(run("svn", "log", "--xml", "--revision", "1:HEAD", cwd=root))
    return [message.text.splitlines()[0] for message in log.iter("msg")]


def check_finished(root, vcs, output):
    assert subjects(root, vcs) == SUBJECTS
    assert sources_in(root / FIXTURE.name) == sources_in(FIXTURE)
    assert "The agent is a script" in output
    assert output.count("rejected") == 1
    assert re.search(r"fail +stimulus.*hard-coded", output)
    assert output.endswith("<promise>COMPLETE</promise>\n")


def test_five_stories_become_five_commits_after_one_rejection(tmp_path, capsys):
    root = tmp_path / "my demo"
    assert main(["demo", str(root)]) == 0
    check_finished(root, "git", capsys.readouterr().out)
    assert run("git", "status", "--porcelain", cwd=root) == ""
    assert "25.0f" not in run("git", "log", "--patch", "--", "*/main.c", cwd=root)


@pytest.mark.slow
def test_under_svn_a_fresh_checkout_builds_and_holds_no_build_product(tmp_path, capsys):
    root = tmp_path / "演示 @1"
    assert main(["demo", str(root), "--vcs", "svn"]) == 0
    check_finished(root, "svn", capsys.readouterr().out)

    run("svn", "checkout", f"{(tmp_path / '演示 @1-repository').as_uri()}@", "fresh", cwd=tmp_path)
    assert not (tmp_path / "fresh" / FIXTURE.name / "build").exists()
    assert make(tmp_path / "fresh" / FIXTURE.name, "build", "test").returncode == 0


STAND_IN_FOR_CLAUDE = f"""#!/bin/sh
echo "$*" >> "$0.calls"
{agent_command()} >&2
echo '{{"type": "result", "subtype": "success", "is_error": false, "result": "Done", "total_cost_usd": 0}}'
"""


@pytest.mark.slow
def test_a_named_tool_takes_the_scripts_place(tmp_path, capsys, monkeypatch):
    (tmp_path / "claude").write_text(STAND_IN_FOR_CLAUDE)
    (tmp_path / "claude").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert shutil.which("claude") == str(tmp_path / "claude")

    assert main(["demo", str(tmp_path / "demo"), "--tool", "claude", "--model", "stand-in", "--vcs", "none"]) == 0

    assert "The agent is claude" in capsys.readouterr().out
    assert (tmp_path / "claude.calls").read_text().count("stand-in") == 6


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (["--board", "f470"], 2, "no board 'f470'"),
        (["--vcs", "hg"], 2, "no --vcs hg"),
        (["--model", "large"], 2, "Add --tool"),
        (["--tool", "clod"], 2, "clod"),
        (["--tool", "claude"], 4, "claude"),
        ([], 3, "arm-none-eabi-gcc"),
    ],
)
def test_nothing_is_made_when_it_cannot_run(tmp_path, capsys, monkeypatch, options, code, said):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["demo", str(tmp_path / "demo"), *options]) == code
    assert said in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_folder_in_use_is_left_alone(tmp_path, capsys):
    (tmp_path / "boards.yaml").write_text("mine")
    assert main(["demo", str(tmp_path)]) == 2
    assert "not an empty folder" in capsys.readouterr().err
    assert sources_in(tmp_path) == {"boards.yaml": "mine"}


def test_a_patch_that_no_longer_fits_is_named(tmp_path, monkeypatch):
    changed = tmp_path / FIXTURE.name / "src/main.c"
    changed.parent.mkdir(parents=True)
    changed.write_text((FIXTURE / "src/main.c").read_text().replace("1000u", "500u"))
    monkeypatch.setattr(sources, "example_root", lambda: tmp_path)
    with pytest.raises(UsageError, match=r"main\.c\.skeleton\.patch no longer fits"):
        sources.read_source("src/main.c", "skeleton")


def copy_of_the_checkout(folder):
    for name in run("git", "ls-files", "-z", cwd=REPOSITORY).split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    return folder


def run_installed_demo(tmp_path, requirement):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv" / BIN / "python", "-m", "pip", "install", "--quiet", "--no-compile", requirement)
    shutil.rmtree(tmp_path / "source")
    output = run(tmp_path / "venv" / BIN / "ralph-hil", "demo", "demo", cwd=tmp_path)
    check_finished(tmp_path / "demo", "git", output)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_it_runs_from_a_wheel_that_has_no_build_products(tmp_path):
    source = copy_of_the_checkout(tmp_path / "source")
    (source / ".gitignore").unlink()
    assert make(source / FIXTURE.name, "build", "test").returncode == 0
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, source)
    [wheel] = tmp_path.glob("*.whl")

    prefix = f"ralph_hil/demo/example/{FIXTURE.name}/"
    with zipfile.ZipFile(wheel) as archive:
        packaged = {name.removeprefix(prefix) for name in archive.namelist() if FIXTURE.name in name}
    assert packaged == set(sources_in(FIXTURE))
    run_installed_demo(tmp_path, os.fspath(wheel))


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_it_runs_when_installed_from_a_git_url(tmp_path):
    source = copy_of_the_checkout(tmp_path / "source")
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit", "-m", "All", cwd=source)
    run_installed_demo(tmp_path, f"git+{source.as_uri()}")
