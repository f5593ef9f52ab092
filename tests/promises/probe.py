"""Prints a line for each command, flag, Python name and parameter of the installed crawler.

It runs as a program of its own, so that it can describe any release.
"""

import contextlib
import dataclasses
import inspect
import io
import itertools
import pkgutil
import re
from functools import cached_property
from importlib.metadata import entry_points

CALLABLES = {
    "crawler.api:": ["open_store", "crawl"],
    "crawler.api:StoreReader.": ["pages", "page", "search", "history", "diff", "close", "__enter__"],
    "crawler.api:Page.": ["body"],
    "crawler.api:Version.": ["body"],
    "crawler.api:Crawl.": ["__iter__", "__next__", "__aiter__", "__anext__", "close", "aclose"],
    "crawler.addon:OpicAddon.": ["from_crawler", "update_settings"],
}


def help_text(*words):
    [script] = entry_points(group="console_scripts", name="opic")
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        script.load()([*words, "--help"])
    return output.getvalue()


def flags(*words):
    for line in re.findall(r"^ +(-.*?)(?:  |$)", help_text(*words), re.MULTILINE):
        for flag in re.findall(r"(?:^|, )(--?[\w-]+)", line):
            yield " ".join(["opic", *words, flag])
        for choices in re.findall(r"\{(.*?)\}", line)[-1:]:
            yield from (" ".join(["opic", *words, flag, choice]) for choice in choices.split(","))


def attributes(cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    properties = [name for name, value in vars(cls).items() if isinstance(value, property | cached_property)]
    return [name for name in (*fields, *getattr(cls, "_fields", ()), *properties) if name[0] != "_"]


def parameters(name):
    found = inspect.signature(pkgutil.resolve_name(name)).parameters.values()
    named = [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    yield f"{name} requires {[each.name for each in named if each.default is each.empty]}"
    for position, each in enumerate(named):
        default = "" if each.default is each.empty else f"={each.default!r}"
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{name} takes {each.name}{default}"
        if each.kind != each.KEYWORD_ONLY:
            yield f"{name} takes {each.name} at {position}"


def facts():
    from crawler import api

    yield from flags()
    for command in re.findall(r"^ {2,4}([a-z]+)  ", help_text(), re.MULTILINE):
        yield from flags(command)
    yield from (f"crawler.api:{name}" for name in api.__all__)
    for name in ("Page", "Version", "Heading", "Hit", "Verdict", "Crawl"):
        yield from (f"crawler.api:{name}.{attribute}" for attribute in attributes(getattr(api, name)))
    errors = {name: getattr(api, name) for name in api.__all__ if name.endswith("Error")}
    for name, base in itertools.permutations(errors, 2):
        if issubclass(errors[name], errors[base]):
            yield f"crawler.api:{name} is a {base}"
    for prefix, names in CALLABLES.items():
        for name in names:
            yield from parameters(prefix + name)


if __name__ == "__main__":
    print("\n".join(facts()))
