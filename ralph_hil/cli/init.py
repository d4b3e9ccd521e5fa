"""`ralph-hil init`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ralph_hil.cli.common import Directory, say


def init(
    directory: Directory = Path(),
    kind: Annotated[
        Literal["make", "cmake", "platformio", "keil"] | None, typer.Option(help="Where the project has several.")
    ] = None,
    frames: Annotated[
        str | None, typer.Option(metavar="default|FILE", help="The frame layout: the built-in one, or a YAML file.")
    ] = None,
) -> None:
    """Set an existing project up: write a commented boards.yaml and .ralph/, and overwrite nothing."""
    from ralph_hil.onboarding.scaffold import scaffold_project

    scaffold = scaffold_project(directory, kind, frames)
    for line in scaffold.found:
        say(line)
    for name in scaffold.written:
        say(f"Wrote {name}", "green")
    for name in scaffold.kept:
        say(f"Kept {name}, which exists")
    for line in scaffold.to_check:
        say(line, "yellow")
    say('Next: read boards.yaml, write a backlog (`ralph-hil prd new "your idea"`), and run `ralph-hil doctor`.')
