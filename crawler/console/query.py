"""The values in a request's address."""

from collections.abc import Mapping

from crawler.config.values import whole
from crawler.errors import UsageError

Query = Mapping[str, str]


def number(query: Query, name: str, default: int, least: int = 0, most: int = 2**31 - 1) -> int:
    try:
        return whole(least, most)(query.get(name, default))
    except ValueError as error:
        raise UsageError(f"bad value for {name}: {error}") from None
