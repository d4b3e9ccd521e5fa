"""A Markdown PRD as a backlog, with no model: one story for each story heading."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from ralph_hil.errors import UsageError

_HEADING_CHARS = 500
_TICK = r"(?:\[[ xX]\]\s*)?"
_REST = r"(?![\w])[\]*_`\s]*[:：.、\-–—]?[*_`\s]*(?P<title>.*)"
# In order of trust: a PRD with US-1 headings may also number its requirements FR-1.
_STORY_HEADINGS = [
    re.compile(rf"(?:[\d.]+\s+)?[\W_]*?{_TICK}[\[*_`]*{pattern}{_REST}", re.IGNORECASE | re.ASCII)
    for pattern in (
        r"(?:story\s+)?(?P<id>US[-_ ]?\d+(?:[.-]\d+)*[a-z]?)",
        r"(?:user story|story|task|用户故事|故事|任务)[-\s#]*(?P<id>\d+(?:\.\d+)*)",
        r"(?P<id>[A-Z]{1,8}-\d+(?:[.-]\d+)*)",
    )
]
_STORIES_SECTION = re.compile(r"stories|用户故事", re.IGNORECASE)
_LABELS = {
    "description": "description|描述|说明",
    "criteria": "acceptance criteria|acceptance|criteria|验收标准|验收条件|验收",
    "priority": "priority|优先级",
    "dependencies": "depends on|dependson|dependencies|依赖",
    "notes": "notes?|备注",
}
_LABEL = re.compile(
    r"(?:#+\s*|[-*+]\s+)?[*_]*(?:"
    + "|".join(f"(?P<{name}>{words})" for name, words in _LABELS.items())
    + r")(?:[*_]*\s*[:：][*_]*\s*|[*_]*\s*$)",
    re.IGNORECASE,
)
_ITEM = re.compile(rf"(?:[-*+]\s+|\d+(?:[.)]\s+|、)){_TICK}")
_CHECKBOX = re.compile(r"[-*+]\s+\[[ xX]\]")
_RULE = re.compile(r"[-*_]{3,}")


@dataclass(frozen=True)
class _Heading:
    level: int
    text: str
    first_line: int
    body_line: int


def _outline(text: str) -> tuple[list[_Heading], set[int]]:
    """The headings, and the numbers of the lines inside code fences."""
    tokens = MarkdownIt().disable("lheading").parse(text)  # a `---` under a line of text is a separator here
    headings = [
        _Heading(int(token.tag[1]), tokens[index + 1].content.strip()[:_HEADING_CHARS], *token.map)
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]
    return headings, {line for token in tokens if token.type == "fence" and token.map for line in range(*token.map)}


def _under(headings: list[_Heading], index: int) -> list[_Heading]:
    end = next((at for at in range(index + 1, len(headings)) if headings[at].level <= headings[index].level), None)
    return headings[index + 1 : end]


def _story_headings(headings: list[_Heading]) -> dict[_Heading, tuple[str, str]]:
    """Heading -> id, title."""
    for pattern in _STORY_HEADINGS:
        if matches := {heading: match for heading in headings if (match := pattern.fullmatch(heading.text))}:
            return {
                heading: (_story_id(match["id"]), match["title"].strip("*_` ")) for heading, match in matches.items()
            }
    for index, section in enumerate(headings):
        inside = [heading for heading in _under(headings, index) if heading.level == section.level + 1]
        if inside and _STORIES_SECTION.search(section.text):
            return {heading: (f"US-{number:03}", heading.text) for number, heading in enumerate(inside, start=1)}
    return {}


def _story_id(typed: str) -> str:
    return f"US-{typed.zfill(3)}" if typed[0].isdigit() else typed.replace(" ", "-")


def _parts(lines: list[tuple[str, bool]]) -> dict[str, list[str]]:
    """A story's lines by the label that they follow. A checkbox is a criterion wherever it stands."""
    parts: dict[str, list[str]] = {name: [] for name in _LABELS}
    current = "description"
    for line, is_code in lines:
        label = None if is_code or line.startswith(("  ", "\t")) else _LABEL.match(line)
        if label and current == "criteria" and _ITEM.match(line) and "*" not in label[0][1:]:
            label = None  # a criterion that happens to begin "Note:"
        if label and label.lastgroup in ("priority", "dependencies") and line[label.end() :].strip():
            parts[label.lastgroup].append(line[label.end() :])
        elif label and label.lastgroup:
            current = label.lastgroup
            parts[current].append(line[label.end() :])
        elif is_code:
            parts[current].append(f"  {line}")
        elif not _RULE.fullmatch(line.strip()):
            current = "criteria" if _CHECKBOX.match(line) else current
            parts[current].append(line)
    return parts


def _criteria(lines: list[str]) -> list[str]:
    """An indented line goes on with the item above it."""
    criteria: list[str] = []
    filled = [line.expandtabs(4).rstrip() for line in lines if line.strip()]
    margin = min((len(line) - len(line.lstrip()) for line in filled), default=0)
    for line in (line[margin:] for line in filled):
        item = _ITEM.match(line)
        if criteria and line.startswith(" "):
            criteria[-1] += f"\n{line}"
        else:
            criteria.append(line[item.end() if item else 0 :])
    return criteria


def _prose(lines: list[str]) -> str:
    return "\n".join(line.replace("**", "").rstrip() for line in lines).strip()


def _story(number: int, story_id: str, title: str, parts: dict[str, list[str]]) -> dict[str, object]:
    named = re.findall(r"[A-Za-z]{1,8}[-_]\d+(?:[.-]\d+)*[a-z]?", " ".join(parts["dependencies"]))
    priority = _prose(parts["priority"])
    return {
        "id": story_id,
        "title": title or story_id,
        "description": _prose(parts["description"]),
        "acceptanceCriteria": _criteria(parts["criteria"]),
        "priority": int(priority) if priority.isdecimal() and len(priority) < 9 else number,
        "passes": False,  # a ticked box is somebody's word, and no proof
        "notes": _prose(
            [*parts["notes"], *([f"Priority: {priority}"] if priority and not priority.isdecimal() else [])]
        ),
        **({"dependsOn": named} if named else {}),
    }


def convert(text: str, path: Path) -> dict[str, object]:
    text = re.sub(r"\r\n?", "\n", text).replace("\xa0", " ").replace("\u3000", " ")
    lines = text.split("\n")
    headings, fenced = _outline(text)
    found = _story_headings(headings)
    if not found:
        raise UsageError(f"{path} has no story headings.", "Head each story like `### US-001: Read the sensor`.")
    stories: list[dict[str, object]] = []
    for index, heading in enumerate(headings):
        if heading in found:
            later = (each for each in headings[index + 1 :] if each.level <= heading.level or each in found)
            end = next((each.first_line for each in later), len(lines))
            body = [(lines[at], at in fenced) for at in range(heading.body_line, end)]
            stories.append(_story(len(stories) + 1, *found[heading], _parts(body)))
    title = headings[0].text if headings[0] not in found else path.stem
    name = re.sub(r"(?i)^(PRD|Product Requirements Document)\s*[:：-]\s*", "", title)
    paragraphs = re.split(r"\n\s*\n|^#.*$", "\n".join(lines[: next(iter(found)).first_line]), flags=re.MULTILINE)
    return {
        "project": name,
        "branchName": f"ralph/{_slug(name) or _slug(path.stem) or 'backlog'}",
        "description": next((paragraph.strip() for paragraph in paragraphs if paragraph.strip()), ""),
        "userStories": stories,
    }


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKC", text).lower()))[:50].strip("-")
