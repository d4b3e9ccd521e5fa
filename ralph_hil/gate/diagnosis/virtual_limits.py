"""Where the virtual board ends: what it does not model is never the firmware's fault."""

from typing import TYPE_CHECKING

from ralph_hil.errors import VirtualLimitError
from ralph_hil.gate.diagnosis.trouble import Trouble

if TYPE_CHECKING:
    from ralph_hil.sim.board import Board

_LISTED = 12


def require_modelled(board: "Board") -> None:
    if what := board.stuck_on_unmodelled():
        raise VirtualLimitError(
            f"The firmware waits for something that the virtual board does not model: {what}",
            "This says nothing about the firmware. Gate it on a real board.",
        )


def touched_note(board: "Board") -> str:
    touched = list(board.unmodelled)
    more = f", and {len(touched) - _LISTED} more" if len(touched) > _LISTED else ""
    return f"Touched, but not modelled: {', '.join(touched[:_LISTED])}{more}." if touched else ""


def forbidden_set_up(board: "Board") -> Trouble | None:
    """The model goes on running where silicon might not."""
    violations = [f"{violation.rstrip('.')}." for violation in board.violations][:_LISTED]
    return (
        Trouble("The firmware sets the chip up in a way that it forbids.").because(*violations) if violations else None
    )
