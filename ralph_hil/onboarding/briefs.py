"""What the agent is told when it writes a backlog."""

from pathlib import Path

from ralph_hil.backlog.advice import MAX_CRITERIA
from ralph_hil.config.project import Project

_SHAPE = """\
{"project": "...", "branchName": "ralph/short-name", "description": "...", "userStories": [
  {"id": "US-001", "title": "...", "description": "...", "acceptanceCriteria": ["..."],
   "priority": 1, "passes": false, "notes": "", "dependsOn": []}]}"""


def _rules(project: Project, draft: Path) -> str:
    firmware = project.firmware
    tests = (
        f' Where logic can be tested on the host, ask for tests and add "{firmware.test} passes".'
        if firmware.test
        else ""
    )
    return f"""\
Write the backlog to {draft}. Change no other file, and run no version control command. A new file has this shape:

{_SHAPE}

- An agent that starts cold must be able to finish each in one turn: one module, at most {MAX_CRITERIA} criteria.
- Order them from the hardware up: bus driver, device, protocol, logic, integration. Say in dependsOn what each needs.
- Criteria are checkable facts, with file and function names. Put pins, addresses and datasheet facts in notes.
- Give every story the criterion "{firmware.build} passes".{tests}
- Where the board's serial output can prove a story, begin a criterion with "Hardware in the loop:".
- New stories have "passes": false. Only the gate passes a story."""


def questions(idea: str) -> str:
    return f"""\
A firmware engineer wants a backlog for this idea:

{idea}

Look at the project in this folder, and change nothing. Then ask the three to five questions whose answers would change
the backlog most, such as pins, buses, timing, the frame format and what to do on a fault. Do not ask what the code
already answers. Number them, and give each some lettered options (A, B, C), the likeliest first, so that the answer can
be as short as "1A 2C 3B". Reply with the questions alone, in the language of the idea."""


def new_backlog(project: Project, draft: Path, idea: str, asked: str, answers: str) -> str:
    return f"""\
Write a firmware backlog for this idea, in its language:

{idea}

The engineer was asked:

{asked}

The answers (for any that is missing, take option A): {answers}

Search the project first, and plan only what is not there yet.

{_rules(project, draft)}"""


def plan(project: Project, draft: Path, has_backlog: bool) -> str:
    specs = (
        "Read specs/."
        if (project.root / "specs").is_dir()
        else "There is no specs/ folder: go by the README and the backlog."
    )
    existing = (
        "The file below holds today's backlog. Edit it in its own format; keep its ids and its passed stories."
        if has_backlog
        else "There is no backlog yet."
    )
    return f"""\
Plan the firmware work that is left. Implement nothing. {specs} Compare what is specified with the code, and search
before you conclude that something is missing. Hunt for placeholders too: stubs, hard-coded readings, empty handlers,
to-do comments, and tests that are skipped or assert nothing. Each gap becomes a story. {existing}

{_rules(project, draft)}"""
