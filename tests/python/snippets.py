"""The fenced code blocks of the README and the manual."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^ *(`{3,}|~{3,})(.*)\n((?s:.*?))(?:^ *\1 *$|\Z)", re.MULTILINE)


class Snippet(NamedTuple):
    page: str
    line: int
    kind: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def run(self, **names):
        """Executes it as Python, with the page's line numbers, and returns its names."""
        exec(compile("\n" * self.line + self.code, ROOT / self.page, "exec"), names)
        return names


def snippets_of(page):
    text = page.read_text(encoding="utf-8")
    for block in FENCED.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        yield Snippet(str(page.relative_to(ROOT)), line, block[2], textwrap.dedent(block[3]))


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_ALL = [snippet for page in PAGES for snippet in snippets_of(page)]
# The formulas are fragments, which need the names that their page defines in words.
FORMULAS = [snippet for snippet in _ALL if snippet.page == "docs/formulas.md"]
SNIPPETS = [snippet for snippet in _ALL if snippet not in FORMULAS]
