"""YAML as people type it: with tabs, a Chinese keyboard's punctuation, and Windows paths in double quotes."""

import re

import yaml

_DOUBLE_QUOTED = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
_ESCAPE = re.compile(r'\\(?:[ntr"\\/ ]|e\[|x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|U000[0-9A-Fa-f]{5})')
_FOLDER_BEFORE_T_OR_R = re.compile(r"[\w.:]\\[tr][A-Za-z_]")
_QUOTED_OR_COMMENT = re.compile(r"""((?<![^\s\[{,:，：])(?:"(?:[^"\\]|\\.)*"|'[^']*')|(?<!\S)#.*)""")
_INDENT = re.compile(r"[ \t\xa0\u3000]*")
_KEY_BEFORE_WIDE_COLON = re.compile(r"^(\s*(?:- +)?[\w.-]+) *：")
_OPENS_FLOW = re.compile(r"\s*(?:- +|[\w.-]+: +)*(?:&\S+ +)?[\[{]")
_OPENS_BLOCK_TEXT = re.compile(r".*[:-] +[|>][-+\d]*\s*(?:#.*)?")
_BLANKS = str.maketrans("\t\xa0\u3000", "   ")
_FLOW_PUNCTUATION = str.maketrans({"，": ", ", "、": ", ", "：": ": "})


class ForgivingLoader(yaml.BaseLoader):
    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        r"""In "build\firmware.elf" nobody means a form feed, and in "\d+" the backslash is the pattern's."""
        match = _DOUBLE_QUOTED.match(self.buffer, self.pointer)
        if not match or not _has_literal_backslashes(match[1]):
            token: yaml.ScalarToken = super().scan_flow_scalar(style)
            return token
        start = self.get_mark()
        self.forward(len(match[0]))
        return yaml.ScalarToken(match[1].replace('\\"', '"'), False, start, start, style)


def _has_literal_backslashes(text: str) -> bool:
    return "\\" in _ESCAPE.sub("", text) or _FOLDER_BEFORE_T_OR_R.search(text.replace("\\\\", " ")) is not None


def tidy(text: str) -> str:
    """Mend what can only mean one thing. Lines keep their numbers; quoted text and comments are left alone."""
    lines = re.split(r"\r\n?|\n", text.replace("\ufeff", "").rstrip("\x1a\0"))
    indents = [_indent(line) for line in lines if line.strip() and not line.lstrip().startswith("#")]
    # Where some lines are indented with tabs and others with spaces, the width of a tab would decide the nesting.
    tab = "\t" if any(indent.startswith(" ") for indent in indents) else "  "
    tidied: list[str] = []
    block_text_indent: int | None = None
    open_brackets = 0
    for line in lines:
        body = line[len(_indent(line)) :]
        indent = _indent(line).replace("\xa0", " ").replace("\u3000", "  ")
        if block_text_indent is None or (body and len(indent.replace("\t", tab)) <= block_text_indent):
            body, open_brackets = _tidy_body(body, open_brackets)
            indent = "" if not body or body.startswith("#") else indent
            block_text_indent = len(indent.replace("\t", tab)) if _OPENS_BLOCK_TEXT.fullmatch(body) else None
        tidied.append(indent.replace("\t", tab) + body)
    return "\n".join(tidied)


def _indent(line: str) -> str:
    match = _INDENT.match(line)
    return match[0] if match else ""


def _tidy_body(body: str, open_brackets: int) -> tuple[str, int]:
    parts = _QUOTED_OR_COMMENT.split(_KEY_BEFORE_WIDE_COLON.sub(r"\1: ", body))
    parts[::2] = [part.translate(_BLANKS) for part in parts[::2]]
    if open_brackets or _OPENS_FLOW.match(parts[0]):
        parts[::2] = [part.translate(_FLOW_PUNCTUATION) for part in parts[::2]]
        bare = "".join(parts[::2])
        open_brackets = max(0, open_brackets + sum(map(bare.count, "[{")) - sum(map(bare.count, "]}")))
    return "".join(parts), open_brackets


def locate(error: yaml.MarkedYAMLError) -> int:
    """The line to look at, from 0. An unclosed quote, bracket or key is noticed lines after it opens."""
    is_unclosed = re.search("simple key|flow (?:sequence|mapping)|quoted scalar", error.context or "")
    mark = (error.context_mark if is_unclosed else None) or error.problem_mark
    return mark.line if mark else 0


def remedy(line: str) -> str:
    remedies = {
        r"^\s*\t": "The line is indented with a tab, and others with spaces. Use spaces throughout.",
        r"^```": "Remove the ``` lines around the text.",
        r"^(?:<{7}|={7}|>{7})": "Finish merging the file: this is a conflict marker.",
        r"[\s\[,][*%@`]": 'Put quotes around a value that starts with *, % or @, as in "*.ld" and "%RH".',
        r"^\s*(?:- +)?[\w.-]+:\S": "Put a space after the colon.",
        r"^\s*[\w.-]+ *=": "Write 'key: value', with a colon.",
        r""": +"[^"]*" *[^\s#,\]}]""": "Put single quotes around the whole value, outside the double ones.",
        r"^\s*[\w.-]+: +[^\s\[{'\"].*: ": "Put quotes around a value that has a colon and a space in it.",
        r"[：，【】“”‘’｛｝]": "Replace the full-width punctuation with its ASCII form.",
    }
    found = (advice for pattern, advice in remedies.items() if re.search(pattern, line[:1000]))
    return next(found, "Check the indentation, brackets and quotes there and on the line above.")
