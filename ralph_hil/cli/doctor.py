"""`ralph-hil doctor`."""

from dataclasses import asdict
from pathlib import Path
from textwrap import indent

import typer

from ralph_hil.cli.common import AgentCommand, AsJson, BoardNames, Directory, PrdFile, Tool, VcsKind, print_json, say

_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


def doctor(
    directory: Directory = Path(),
    board: BoardNames = None,
    tool: Tool = None,
    agent_command: AgentCommand = None,
    vcs: VcsKind = None,
    prd: PrdFile = None,
    as_json: AsJson = False,
) -> None:
    """Check all that a night needs, at no agent cost and without flashing. Each problem comes with its remedy."""
    from ralph_hil.config.project import load_project
    from ralph_hil.onboarding.doctor import Doctor

    options = {"board": board, "tool": tool, "agent_command": agent_command, "vcs": vcs, "prd": prd}
    findings = []
    for finding in Doctor(load_project(directory), options).examine():
        findings.append(finding)
        if not as_json:
            headline, _, more = finding.summary.partition("\n")
            say(f"{finding.status:<8}{finding.name}: {headline}", _STYLES[finding.status])
            for text in filter(None, (more, finding.remedy)):
                say(indent(text, " " * 8))
    problems = [finding for finding in findings if finding.status == "problem"]
    if as_json:
        print_json({"ready": not problems, "checks": list(map(asdict, findings))})
    else:
        say(f"{len(problems)} problem(s) to mend before a run." if problems else "Ready for `ralph-hil run`.", "bold")
    raise typer.Exit(problems[0].exit_code if problems else 0)
