"""Agents by name."""

from collections.abc import Sequence

from ralph_hil.agents.agent import Agent
from ralph_hil.agents.amp import Amp
from ralph_hil.agents.claude import Claude
from ralph_hil.agents.cli_agent import CliAgent
from ralph_hil.agents.codex import Codex
from ralph_hil.agents.command import CommandAgent
from ralph_hil.agents.gemini import Gemini
from ralph_hil.agents.opencode import Opencode
from ralph_hil.agents.outcome import DEFAULT_BUSY_PHRASES
from ralph_hil.errors import UsageError

ADAPTERS: dict[str, type[CliAgent]] = {adapter.name: adapter for adapter in (Claude, Codex, Opencode, Gemini, Amp)}
TOOLS = tuple(ADAPTERS)


def make_agent(
    tool: str, model: str | None = None, command: str | None = None, busy_phrases: Sequence[str] = DEFAULT_BUSY_PHRASES
) -> Agent:
    """A command wins over a tool."""
    if command and command.strip():
        return CommandAgent(command, busy_phrases)
    if tool not in ADAPTERS:
        raise UsageError(f"There is no agent called {tool!r}.", f"Choose {', '.join(TOOLS)}, or use --agent-command.")
    return ADAPTERS[tool](model, busy_phrases)
