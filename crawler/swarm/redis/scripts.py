"""The Lua scripts that run in Redis."""

from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple


class Script(NamedTuple):
    text: str
    sha: str


@cache
def script(name: str) -> Script:
    text = files(__package__).joinpath("lua", f"{name}.lua").read_text()
    return Script(text, sha1(text.encode()).hexdigest())
