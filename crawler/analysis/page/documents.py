"""Converts documents other than PDFs.

Office files, books and Markdown become HTML, so their Markdown is written, and made safe, as a page's is.
CSV has no markup and may be long, so it becomes a table directly.
"""

import re
from collections.abc import Callable
from html import escape
from typing import Literal

import anydoc
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from crawler.web.decoding import decode
from crawler.web.documents import MARKDOWN, is_locked_package

MOST_CHARACTERS = 8_000_000
MOST_CELLS = 200_000

_CAUSES = {
    anydoc.EncryptedError: "encrypted",
    anydoc.ResourceLimitError: "too_large",
    anydoc.NeedsOcrError: "no_text",
}
_CELL_BREAK = re.compile(r"(?<!\\)((?>\\\\)*+)<br>")
_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*\r?\n(\w[\w-]*[ \t]*[:=].{0,20000}?)\r?\n\1[ \t]*$", re.DOTALL | re.MULTILINE
)
_DECLARED = re.compile(
    r"""^(title|description|author|date)[ \t]*[:=][ \t]*(["']?)(\w.*)\2[ \t\r]*$""", re.MULTILINE
)


class UnreadableError(Exception):
    """Its one argument is the `analysis_error`."""


def _markdown_reader() -> Callable[[str], str]:
    reader = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    reader.use(tasklists_plugin).use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    reader.use(dollarmath_plugin, allow_labels=False, allow_space=False, allow_digits=False)
    # TeX stays code, and a note stays where it is written, under its own label.
    rules = {
        "math_inline": lambda token: f"<code>${escape(token.content)}$</code>",
        "math_block": lambda token: f"<p><code>$${escape(token.content.strip())}$$</code></p>",
        "footnote_ref": lambda token: f"[{escape(token.meta['label'])}]",
        "footnote_reference_open": lambda token: f"<dt>[{escape(token.meta['label'])}]</dt>",
        "footnote_reference_close": lambda token: "",
    }
    for name, rule in rules.items():
        reader.add_render_rule(name, lambda _, tokens, at, *__, rule=rule: rule(tokens[at]))
    return reader.render


_render = _markdown_reader()


def as_html(body: bytes, media: str, content_type: str) -> str:
    if media == MARKDOWN:
        head, markdown = _without_front_matter(decode(body, content_type))
    else:
        head, markdown = "", _converted(body, None)
    if len(markdown) > MOST_CHARACTERS or markdown.count("|") > MOST_CELLS:
        raise UnreadableError("too_large")
    return f"{head}<body>{_render(markdown)}"


def csv_table(text: str) -> str:
    table = _converted(text.encode(errors="replace"), "csv") if text.strip() else ""
    return _CELL_BREAK.sub(r"\1 ", table).strip()


def _converted(body: bytes, named: Literal["csv"] | None) -> str:
    try:
        return anydoc.to_markdown_bytes(body, named, ocr="reject")  # hosted OCR would upload the file
    except anydoc.ConvertError as error:
        cause = "encrypted" if is_locked_package(body) else _CAUSES.get(type(error), "damaged")
        raise UnreadableError(cause) from error


def _without_front_matter(source: str) -> tuple[str, str]:
    """The tags of an HTML head for what a Markdown file declares, and the file with that as a code block."""
    if not (found := _FRONT_MATTER.match(source)):
        return "", source
    tags = (
        f"<title>{escape(value)}</title>"
        if name == "title"
        else f'<meta name="{name}" content="{escape(value)}">'
        for name, _, value in _DECLARED.findall(found[2])
    )
    return "".join(tags), f"<pre>{escape(found[2])}</pre>\n\n{source[found.end() :]}"
