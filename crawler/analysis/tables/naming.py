"""Names for columns and tables, from what the pages call them."""

import re
from collections import Counter
from collections.abc import Container, Sequence

from crawler.analysis.tables.units import IMAGE, steps_of
from crawler.web.urls import split

_LONGEST = 40
_NO_WORD = re.compile(r".?|[b-df-hj-np-tv-xz]+")  # as in a generated class
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# Words of classes that tell the layout or the tag, not the content. They only make a name shorter.
_LAYOUT = """
a active align alignfull alignwide anchor and area black blk block blue body bold border bottom box btn
cell center clear clearfix col column constrained container content ctl ctrl dark data div el element
even field first flex float flow fluid font full fw global gray green grey grid group has hidden holder
info inline inner is item js label large last layout lbl left lg light link ltr main mb md medium ml mr
mt muted mx my normal not odd outer padding page pb pl pnl pr pre primary pt publish pull px py red
right row rpt secondary section semibold sm small span standard style taxonomy td text top tr txt
unstyled val value white wp wrap wrapper xl xs"""
_LAYOUT_WORDS = frozenset(_LAYOUT.split())
_LIST_WORDS = ("list", "type", "status", "format", "hfeed", "hentry", "entries", "items")
_OWNERS = ("product", "entry", "post", "card", "article")
_TAG_NAMES = {"h1": "title", "time": "date", "address": "address", "blockquote": "quote", IMAGE: "image"}
_TAG_NAMES |= dict.fromkeys(("del", "s", "strike"), "old_price")


def slug(text: str) -> str:
    words = re.findall(r"(?:[^\W_]|[\u0900-\u0dff])+", text.casefold().replace("#", " number "))
    return "_".join(words)[:_LONGEST].rstrip("_")


def of_property(path: str) -> str:
    """The name that the markup declares for the element or its parent."""
    if path.startswith("="):
        return path[1:]
    steps = steps_of(path)[-2:]
    names = [name[1:] for step in steps for name in step[1:] if name.startswith("@")]
    # The `name` of an author is the author.
    names = names[:-1] if names[1:] == ["name"] else names
    return slug(_CAMEL.sub(" ", names[-1])) if names else ""


def of_classes(path: str, levels: int = 2) -> str:
    """From the nearest of the last steps that has a telling class, id or tag."""
    for step in reversed(steps_of(path)[-levels:]):
        if step[0] in ("h1", IMAGE):
            return _TAG_NAMES[step[0]]
        names = list(filter(None, map(_telling, step[1:])))
        # Of `instock availability`, the longer word tends to name the field and the shorter its state.
        if name := max(
            names, key=lambda name: (name.count("_") < 2, len(name)), default=_TAG_NAMES.get(step[0], "")
        ):
            return name
    return ""


def _telling(name: str) -> str:
    words = slug(
        _CAMEL.sub(" ", name.lstrip("#@").rpartition("__")[2].partition("--")[0]).replace("#", "")[-80:]
    ).split("_")
    words = list(
        dict.fromkeys(word for word in words if word not in _LAYOUT_WORDS and not _NO_WORD.fullmatch(word))
    )[-3:]
    words = words[:1] if words[:1] == ["price"] and words[-1] in ("color", "size") else words
    return "_".join(words[1:] if words and words[0] in _OWNERS else words)


def of_entries(root: str) -> str:
    """A table's name, from the classes around each of its entries."""
    words = [word for word in of_classes(root, 3).split("_") if word not in _LIST_WORDS]
    return "_".join(filter(None, [*words, "entries"]))


def of_folder(urls: Sequence[str]) -> str:
    """The innermost folder that most of the URLs share."""
    folders = Counter(
        (depth, name)
        for url in urls
        for depth, name in enumerate(split(url)[1].partition("?")[0].rstrip("/").split("/")[1:-1])
        if not any(map(str.isdigit, name)) and len(name) > 2
    )
    return slug(max((one for one, count in folders.items() if count > 0.8 * len(urls)), default=(0, ""))[1])


def unused(name: str, taken: Container[str]) -> str:
    return next(
        one
        for number in range(1, 1 << 30)
        if (one := f"{name}_{number}" if number > 1 else name) not in taken
    )
