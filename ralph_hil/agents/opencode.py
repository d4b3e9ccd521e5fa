"""opencode: `opencode run --format json`. It prints no summary, so cost and tokens are summed over its steps."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ralph_hil.agents import failure
from ralph_hil.agents.agent import Turn
from ralph_hil.agents.cli_agent import VERSION_CONTROL_COMMANDS, CliAgent, user_folder
from ralph_hil.agents.events import Event, EventReader
from ralph_hil.agents.outcome import Ending, Outcome

_EMPTY_STEPS = 10  # A gateway's HTML page with status 200 sends it into a tight, endless loop of them.
_PERMISSIONS_VARIABLE = "OPENCODE_PERMISSION"
_FOLDERS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "XDG_CACHE_HOME": ".cache",
}


class OpencodeReader(EventReader):
    _empty_steps = 0

    def read(self, event: Event) -> None:
        part = event["part"]
        match event["type"].text:
            case "step_start":
                self.terminal = None
            case "text":
                self.said(part["text"].text)
            case "tool_use":
                self.used_tool(part["tool"].text, part["state"]["input"])
            case "step_finish":
                self._add_usage(part)
                self._read_reason(part["reason"].text)
            case "error":
                self.terminal = self._failure_of(event["error"])

    def _add_usage(self, step: Event) -> None:
        tokens = step["tokens"]
        self.cost_usd = (self.cost_usd or 0.0) + (step["cost"].amount or 0.0)
        self.input_tokens += tokens["input"].count + tokens["cache"]["read"].count + tokens["cache"]["write"].count
        self.output_tokens += tokens["output"].count + tokens["reasoning"].count

    def _read_reason(self, reason: str) -> None:
        # "stop" is not taken as the end: compaction stops too, and the work goes on after it. Exit 0 is the end.
        if reason == "unknown":
            self._empty_steps = self._empty_steps + 1 if self.trouble else 1
            self.trouble = Outcome(Ending.TRANSIENT, "The model's server gives empty or malformed answers.")
            self.hopeless = self._empty_steps >= _EMPTY_STEPS
        else:
            self.trouble = None

    def _failure_of(self, error: Event) -> Outcome:
        name, data = error["name"].text, error["data"]
        outcome = self.failure(data["message"].text or name, data["statusCode"].count)
        if name == "ProviderAuthError":
            return replace(outcome, ending=Ending.FATAL, remedy=failure.LOG_IN)
        if name == "ContextOverflowError":
            return replace(
                outcome, ending=Ending.FINISHED if self.worked else Ending.FATAL, remedy=failure.SHORTEN_PROMPT
            )
        return outcome


class Opencode(CliAgent):
    name = "opencode"
    package = "opencode-ai"
    reader = OpencodeReader
    reports_cost = True

    @property
    def settings_paths(self) -> tuple[Path, ...]:
        return tuple(user_folder(variable, default) / "opencode" for variable, default in _FOLDERS.items())

    def arguments(self, turn: Turn) -> list[str]:
        return ["run", "--format", "json", "--auto", *self._model_arguments]

    def variables(self, turn: Turn) -> Mapping[str, str]:
        if turn.read_only:
            return {_PERMISSIONS_VARIABLE: json.dumps({"edit": "deny", "bash": "deny"})}
        denied = {f"{command}*": "deny" for command in VERSION_CONTROL_COMMANDS}
        return {_PERMISSIONS_VARIABLE: os.environ.get(_PERMISSIONS_VARIABLE) or json.dumps({"bash": denied})}

    def interactive_arguments(self, prompt: str) -> list[str]:
        return [*self._model_arguments, "--prompt", prompt]
