"""Python 3.11.0 to 3.11.4, and so Debian 12's, misread `(?:...)*+`. They read `(?>...)*+` correctly."""

import importlib
import pkgutil
import re
from re import _parser

import pytest

import crawler


def repeats_a_plain_group(node):
    if isinstance(node, tuple) and len(node) == 2 and node[0] is _parser.POSSESSIVE_REPEAT:
        repeated = node[1][2]
        kinds = (_parser.ATOMIC_GROUP, _parser.LITERAL, _parser.NOT_LITERAL, _parser.IN, _parser.ANY)
        if len(repeated) > 1 or repeated[0][0] not in kinds:
            return True
    return isinstance(node, tuple | list | _parser.SubPattern) and any(map(repeats_a_plain_group, node))


@pytest.mark.parametrize(("pattern", "found"), [("(a|(?:bc)*+)", True), ("(a|(?>bc)*+)[de]++", False)])
def test_the_check_itself(pattern, found):
    assert repeats_a_plain_group(_parser.parse(pattern)) is found


def test_every_possessive_repeat_of_a_group_is_atomic():
    names = [one.name for one in pkgutil.walk_packages(crawler.__path__, "crawler.")]
    patterns = {
        f"{name}.{key}": value
        for name in names
        if not name.endswith(("__main__", "crawler.settings"))
        for key, value in vars(importlib.import_module(name)).items()
        if isinstance(value, re.Pattern)
    }
    assert len(patterns) > 100
    assert not [
        name for name, one in patterns.items() if repeats_a_plain_group(_parser.parse(one.pattern, one.flags))
    ]
