"""Codex: `codex exec --json`. It reports tokens but no cost, and its failures are free text."""

from pathlib import Path

from ralph_hil.agents.agent import Turn
from ralph_hil.agents.cli_agent import CliAgent, user_folder
from ralph_hil.agents.events import Event, EventReader
from ralph_hil.agents.outcome import Ending, Outcome

# With no network it reconnects for ever. The flag that stops this is fatal in versions that do not know it.
_NETWORK_WAITS = 3


class CodexReader(EventReader):
    _network_waits = 0

    def read(self, event: Event) -> None:
        match event["type"].text:
            case "item.started" | "item.completed":
                self._read_item(event["item"], is_new=event["type"].text == "item.started")
            case "error":
                self._read_error(event["message"].text)
            case "turn.completed":
                self.input_tokens += event["usage"]["input_tokens"].count
                self.output_tokens += event["usage"]["output_tokens"].count
                self.terminal = Outcome(Ending.FINISHED)
            case "turn.failed":
                self.terminal = self.failure(event["error"]["message"].text)

    def _read_item(self, item: Event, is_new: bool) -> None:
        match item["type"].text:
            case "agent_message":
                self.said(item["text"].text)
            case "command_execution" if is_new:
                self.used_tool("Shell", item)
            case "file_change":
                self.used_tool("Edit", next(iter(item["changes"].members), item))
            case "error":
                pass
            case _:
                self.progressed()

    def _read_error(self, message: str) -> None:
        self.show(message)
        self._network_waits = (self._network_waits if self.trouble else 0) + ("waiting for network" in message)
        self.trouble = self.failure(message)
        self.hopeless = self._network_waits >= _NETWORK_WAITS


class Codex(CliAgent):
    name = "codex"
    package = "@openai/codex"
    reader = CodexReader

    @property
    def settings_paths(self) -> tuple[Path, ...]:
        return (user_folder("CODEX_HOME", ".codex"),)

    def arguments(self, turn: Turn) -> list[str]:
        access = ["--sandbox", "read-only"] if turn.read_only else ["--dangerously-bypass-approvals-and-sandbox"]
        return ["exec", "--json", "--skip-git-repo-check", *access, *self._model_arguments, "-"]

    def interactive_arguments(self, prompt: str) -> list[str]:
        return [*self._model_arguments, prompt]
