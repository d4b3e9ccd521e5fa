"""Gemini CLI: `gemini -o stream-json`. It reports tokens but no cost."""

from pathlib import Path

from ralph_hil.agents.agent import Turn
from ralph_hil.agents.cli_agent import CliAgent, user_folder
from ralph_hil.agents.events import MAX_TEXT_CHARACTERS, Event, EventReader
from ralph_hil.agents.outcome import Ending, Outcome

# Its messages leave the HTTP status out, but it exits with it: modulo 256, except on Windows.
_STATUSES = (400, 401, 402, 403, 404, 408, 429, 500, 502, 503, 504, 529)
_STATUS_BY_EXIT_CODE = {code: status for status in _STATUSES for code in (status, status % 256)}


class GeminiReader(EventReader):
    _error = ""

    def read(self, event: Event) -> None:
        match event["type"].text:
            case "message" if event["role"].text == "assistant":
                earlier = self.final_text if event["delta"] else ""
                self.said((earlier + event["content"].text)[-MAX_TEXT_CHARACTERS:])
            case "tool_use":
                self.final_text = ""
                self.used_tool(event["tool_name"].text, event["parameters"])
            case "result":
                self._read_result(event)

    def _read_result(self, result: Event) -> None:
        self.input_tokens = result["stats"]["input_tokens"].count
        self.output_tokens = result["stats"]["output_tokens"].count
        message = result["error"]["message"].text
        if result["status"].text == "success" or result["error"]["type"].text == "FatalTurnLimitedError":
            self.terminal = Outcome(Ending.FINISHED, message)
        else:
            self._error = message
            self.terminal = self.failure(message)

    def outcome(self, returncode: int, timeout_message: str = "") -> Outcome:
        if self._error and returncode in _STATUS_BY_EXIT_CODE:
            self.terminal = self.failure(self._error, _STATUS_BY_EXIT_CODE[returncode])
        return super().outcome(returncode, timeout_message)


class Gemini(CliAgent):
    name = "gemini"
    package = "@google/gemini-cli"
    reader = GeminiReader

    @property
    def settings_paths(self) -> tuple[Path, ...]:
        return (user_folder("GEMINI_CLI_HOME", ".") / ".gemini",)

    def arguments(self, turn: Turn) -> list[str]:
        # Unattended and without --yolo, the tools that need approval are not offered.
        access = [] if turn.read_only else ["--yolo"]
        return ["-o", "stream-json", *access, "--skip-trust", *self._model_arguments]

    def interactive_arguments(self, prompt: str) -> list[str]:
        return [*self._model_arguments, "--prompt-interactive", prompt]
