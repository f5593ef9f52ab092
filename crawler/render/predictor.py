"""`render=auto`: which pages are worth a browser."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

from crawler.render.relay import Origin, Relay
from crawler.render.render_stats import Kind, Lessons
from crawler.render.script_features import UNKNOWN, Clues, Power, looks_empty, pattern_of, power_of
from crawler.run.fetch import FetchError, RefusedError
from crawler.run.session import Session
from crawler.web.links import ParsedPage

T = TypeVar("T")

_MOST_REMEMBERED = 2000  # sites, and scripts
_MOST_SCRIPTS_READ = 20
_SCRIPT_SECONDS = 10.0


class Chooser:
    def __init__(self, session: Session, relay: Relay) -> None:
        self._session, self._relay = session, relay
        self._lessons: dict[str, Lessons] = {}
        self._powers: dict[str, Power] = {}
        self._trials: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def kind_of(self, origin: Origin, clues: Clues, plain: ParsedPage) -> Kind | None:
        """None if the page's scripts cannot add to it."""
        lease, empty = origin.fetch.lease, looks_empty(plain, clues.has_slots)
        own = [source for source in clues.sources if source.startswith(f"{lease.site}/")]
        # Other sites are not asked for their scripts just to read them.
        power = power_of(clues.code) | Power(writes=len(own) < len(clues.sources))
        for source in own[:_MOST_SCRIPTS_READ]:
            power |= await self._power(origin, source)
        if len(own) > _MOST_SCRIPTS_READ:
            power |= UNKNOWN
        if not power.writes and not (empty and not plain.links):
            return None
        template = f"{clues.template:x}{power.singles_out(lease.url)}{'?' * empty}"
        return Kind(template, pattern_of(lease.url), empty)

    @asynccontextmanager
    async def deciding(self, site: str, kind: Kind) -> AsyncIterator[bool]:
        """Whether to render. Pages of a kind on trial go one at a time, each learning from the last."""
        async with self._trials.setdefault((site, kind.template), asyncio.Lock()):
            lessons = await self._of(site)
            if not lessons.pays(kind):
                yield lessons.wants(kind)
                return
        yield True

    async def learn(self, site: str, kind: Kind, added: int, asked_for_data: bool) -> None:
        lessons = await self._of(site)
        lessons.learn(kind, added, asked_for_data)
        await self._session.ready()
        self._session.write(self._session.store.catalog.set, f"render {site}", lessons.saved())

    async def _of(self, site: str) -> Lessons:
        if site not in self._lessons:
            await self._session.ready()
            saved = self._session.write(self._session.store.catalog.get, f"render {site}")
            self._lessons.setdefault(site, Lessons(saved or {}))
        return _remember(self._lessons, site, self._lessons[site])

    async def _power(self, origin: Origin, source: str) -> Power:
        if (power := self._powers.get(source)) is None:
            try:
                async with asyncio.timeout(_SCRIPT_SECONDS):
                    answer = await self._relay.script(origin, source, {"accept": "*/*"})
            except RefusedError:
                power = Power()  # the browser would not get it either
            except (FetchError, TimeoutError):
                power = UNKNOWN
            else:
                known = answer.status in (200, 404)
                power = power_of(answer.body.decode("latin-1")) if known else UNKNOWN
        return _remember(self._powers, source, power)


def _remember(recent: dict[str, T], key: str, value: T) -> T:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _MOST_REMEMBERED:
        del recent[next(iter(recent))]
    return value
