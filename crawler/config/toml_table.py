"""Reading the tables of a TOML file: typed values, `${NAME}` from the environment, and exact errors."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, Self, TypeVar

from crawler.errors import UsageError
from crawler.web.text import printable

T = TypeVar("T")

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?", re.ASCII)
_BARE_KEY = re.compile(r"[\w-]+", re.ASCII)
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f]")
_BACKSLASH = "put a Windows path or a regular expression in 'single quotes', where \\ is no escape"
# What a line that cannot be read may contain, and the advice for it. The line itself may hold a secret.
_ADVICE = {
    r"[“”„‘’«»]": "use straight quotes, not typographic ones",
    r"[\xa0\u2000-\u200b\u202f\u3000\ufeff]": "the line has a no-break or invisible space",
    r'"[^"]*\\': _BACKSLASH,
    r"^\s*(?:;|//)": "a comment begins with #",
    r"^\s*[\w-]+\s*:": "write NAME = VALUE",
    r"=\s*(?:True|False|TRUE|FALSE|yes|no|on|off)\s*$": "write true or false, in lower case",
    r"=\s*\{[^}]*$": "an inline { table } must end on the line where it begins",
    r"^\s*\[[^\"']*:": 'put a host in quotes, as in [sites."example.org:8080"]',
    r"=\s*\d+,\d": "write a number without commas, such as 5000 or 0.5",
    r"^[^\"']*=\s*\[?\s*(?!true|false)(?:[^\W\d]|[$./~]|\d+[a-z%])": "text needs quotes",
}


@dataclass(frozen=True, repr=False)
class TomlTable:
    """One table of a file. Errors quote a value as it was written, and so never a variable's value."""

    values: Mapping[str, Any]
    file: str
    directory: Path | None  # that relative paths start from; None inside an egg
    place: str = ""

    @classmethod
    def parse(cls, data: bytes, file: str, directory: Path | None) -> Self:
        try:
            text = data.decode("utf-8-sig")
            return cls(tomllib.loads(text), file, directory)
        except UnicodeDecodeError:
            raise UsageError(f"{file} is not UTF-8 text; save it as UTF-8") from None
        except RecursionError:
            raise UsageError(f"{file} is nested too deeply") from None
        except ValueError as error:
            number = re.search(r"at line (\d+)", str(error))
            line = text.rstrip().split("\n")[int(number[1]) - 1 if number else -1 :][:1]
            advice = [tip for sign, tip in _ADVICE.items() if re.search(sign, "".join(line)[:500])]
            raise UsageError("; ".join([f"{file} is not valid TOML: {error}", *advice[:1]])) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise UsageError(f"{self.file}: {printable(self._name(key))}: {problem}") from None

    def table(self, key: str) -> Self:
        """The table under `key`, which is empty if there is none."""
        if not isinstance(values := self.values.get(key, {}), dict):
            self.refuse(key, f"expected a table, such as [{self._name(key)}]")
        return replace(self, values=values, place=self._name(key))

    def get(self, key: str, parser: Callable[[Any], T]) -> T:
        value = self.expand(key, self.values[key])
        try:
            return parser(value)
        except ValueError as error:
            self.refuse(key, str(error))

    def expand(self, key: str, value: Any) -> Any:
        """The value with its variables filled in."""

        def fill(found: re.Match[str]) -> str:
            if found[0] == "$${":
                return "${"
            if not found[1]:
                self.refuse(key, "write a variable as ${NAME}, and the characters ${ as $${")
            if not os.environ.get(found[1]):
                state = "empty" if found[1] in os.environ else "not set"
                self.refuse(key, f"the environment variable {found[1]} is {state}")
            return os.environ[found[1]]

        if isinstance(value, str):
            if _CONTROL.search(value):  # "\temp" and "\bword" are valid TOML, but not what was meant
                self.refuse(key, f"the text has a control character; {_BACKSLASH}")
            return _VARIABLE.sub(fill, value)
        if isinstance(value, list):
            return [self.expand(key, part) for part in value]
        if isinstance(value, dict):
            return {self.expand(key, name): self.expand(key, part) for name, part in value.items()}
        return value

    def variables(self, key: str) -> dict[str, str]:
        """The variables that a value names, at any depth."""
        names = filter(None, _VARIABLE.findall(str(self.values[key])))
        return {name: os.environ.get(name, "").strip() for name in names}

    def path(self, value: object) -> str:
        """A parser for a path, which is relative to the file."""
        if not isinstance(value, str) or not value.strip():
            raise ValueError("expected a path in quotes")
        if "\n" in value:
            raise ValueError(f"the path has a line break; {_BACKSLASH}")
        if re.match(r"[A-Za-z]:[\\/]|\\\\", value):
            raise ValueError("this is a Windows path, which does not exist here")
        name = os.path.expanduser(value.replace("\\", "/"))
        return os.path.normpath(self.directory / name) if self.directory else name

    def _name(self, key: str) -> str:
        key = key if _BARE_KEY.fullmatch(key) else f'"{key[:100]}"'
        return f"{self.place}.{key}" if self.place else key
