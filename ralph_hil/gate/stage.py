"""What a stage finds, and the one place where that is timed, announced and recorded."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ralph_hil.errors import NoVerdictError, ToolchainError, VirtualLimitError
from ralph_hil.gate.model import ErrorKind, EventSink, StageResult, StageStarted, Verdict

MAX_SUMMARY_CHARACTERS = 800
MAX_DETAIL_CHARACTERS = 6000


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    summary: str
    details: tuple[str, ...] = ()
    log_path: Path | None = None
    error_kind: ErrorKind | None = None

    def as_stage(self, name: str, board: str | None, duration_s: float = 0.0) -> StageResult:
        summary = shorten(" ".join(self.summary.split("\n")), MAX_SUMMARY_CHARACTERS)
        detail = shorten("\n".join(line for line in self.details if line), MAX_DETAIL_CHARACTERS)
        return StageResult(name, board, self.verdict, summary, detail, self.log_path, duration_s, self.error_kind)


def passed(summary: str, *details: str, log_path: Path | None = None) -> Finding:
    return Finding(Verdict.PASS, summary, details, log_path)


def failed(summary: str, *details: str, log_path: Path | None = None) -> Finding:
    return Finding(Verdict.FAIL, summary, details, log_path)


def skipped(summary: str, log_path: Path | None = None) -> Finding:
    return Finding(Verdict.SKIPPED, summary, log_path=log_path)


def no_verdict(kind: ErrorKind, summary: str, *details: str, log_path: Path | None = None) -> Finding:
    return Finding(Verdict.ERROR, summary, details, log_path, kind)


def from_error(error: NoVerdictError) -> Finding:
    kinds: dict[type[NoVerdictError], ErrorKind] = {ToolchainError: "toolchain", VirtualLimitError: "virtual-limit"}
    kind: ErrorKind = next((each for branch, each in kinds.items() if isinstance(error, branch)), "bench")
    summary, _, rest = error.problem.partition("\n")
    return no_verdict(kind, summary, rest, error.remedy)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


@dataclass
class Stages:
    """The stages of one board, or of the host when `board` is None."""

    board: str | None
    on_event: EventSink
    results: list[StageResult] = field(default_factory=list)
    last_error: NoVerdictError | None = None

    def run(self, name: str, judge: Callable[[], Finding]) -> StageResult:
        self.on_event(StageStarted(name, self.board))
        started = time.monotonic()
        try:
            finding = judge()
        except NoVerdictError as error:
            self.last_error, finding = error, from_error(error)
        return self.record(name, finding, time.monotonic() - started)

    def record(self, name: str, finding: Finding, duration_s: float = 0.0) -> StageResult:
        result = finding.as_stage(name, self.board, duration_s)
        self.results.append(result)
        self.on_event(result)
        return result
