"""Blocks as plain text and as Markdown."""

import re
from collections.abc import Sequence
from itertools import groupby

from crawler.analysis.page.blocks import Block, Zone, tidy

_SPECIAL = re.compile(r"[\\`*\[<]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|~(?=~)")
_LINE_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[#>+=-]))", re.MULTILINE)


def text(blocks: Sequence[Block]) -> str:
    return "\n".join(block.text for block in blocks)


def markdown(blocks: Sequence[Block]) -> str:
    parts, deepest = [], 0
    for block in blocks:
        if block.tag == "li":
            # An item whose parent was left out must not be indented: that would make it code.
            bullet = block.marker.lstrip()
            indent = min(len(block.marker) - len(bullet), deepest)
            parts += ["\n" if deepest else "\n\n", " " * indent + bullet + _inline(block)]
            deepest = indent + 4
        else:
            parts += ["\n\n", _block(block)]
            deepest = 0
    return "".join(parts[1:])


def _block(block: Block) -> str:
    if block.tag == "pre":
        fence = _fence(block.text, 3)
        return f"{fence}\n{block.text}\n{fence}"
    if block.tag == "table":
        head, *body = ([_escape(cell).replace("|", r"\|") for cell in row] for row in block.rows)
        head += [""] * (max(map(len, block.rows)) - len(head))
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))
    if block.tag != "p":
        return "#" * int(block.tag[1]) + " " + _inline(block).replace("  \n", " ")
    return ("> " if block.zone & Zone.QUOTE.value else "") + _inline(block)


def _inline(block: Block) -> str:
    parts = []
    for is_code, spans in groupby(block.spans or [(block.text.replace("\n", "\0"), False)], lambda s: s[1]):
        piece = "".join(text for text, _ in spans)
        if is_code and piece.strip():
            fence = _fence(piece, 1)
            parts.append(f"`{piece}`" if fence == "`" else f"{fence} {piece} {fence}")
        else:
            parts.append(_escape(piece))
    return _LINE_START.sub(r"\1\\", tidy("".join(parts))).replace("\n", "  \n")


def _escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _fence(code: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", code))])
