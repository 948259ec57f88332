"""The code blocks of the README and the docs, and the commands in them."""

import re
import shlex
from dataclasses import dataclass

from markdown_it import MarkdownIt
from shared_data import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
ALIASES = {
    "kg": [],
    "$host": [],
    "kg-workspace": ["workspace"],
    "kg-ingest": ["ingest"],
    "kg-ladybug-setup": ["setup"],
}
_LINE = re.compile(r"^[^\n]*<<'(\w+)'\n.*?^\1$|^[^\n]+", re.M | re.S)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def commands(self):
        """One on each line, with its heredoc. In a transcript, lines with no prompt are output."""
        joined = re.sub(r"\\\n\s*|(?<=&&)\n", " ", self.text)
        lines = [each[0] for each in _LINE.finditer(joined)]
        if self.text.startswith("$ "):
            return [line[2:] for line in lines if line.startswith("$ ")]
        return [line for line in lines if line.strip() and not line.startswith("#")]


def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def name_of(page):
    return str(page.relative_to(ROOT))


def _language(token):
    return "sh" if token.info == "console" else token.info


BLOCKS = [
    Block(name_of(page), token.map[0] + 1, _language(token), token.content)
    for page in PAGES
    for token in _tokens(page)
    if token.type in ("fence", "code_block")
]


def written_in(language):
    return [each for each in BLOCKS if each.language == language]


def code_spans(page):
    children = (child for token in _tokens(page) for child in token.children or ())
    return [each.content for each in children if each.type == "code_inline"]


def kg_words(command):
    """What `kg` would be given, up to any pipe or redirection; None for another program."""
    if command.split()[0] not in ALIASES:
        return None
    program, *words = shlex.split(command, comments=True)
    end = next((n for n, word in enumerate(words) if word in ("|", ">", "<", "&&")), None)
    return [*ALIASES[program], *words[:end]]
