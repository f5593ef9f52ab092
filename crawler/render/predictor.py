"""`render=auto`: predicts which pages will gain text or links from rendering."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

from crawler.render.render_stats import PageGroup, RenderStats
from crawler.render.script_features import (
    UNKNOWN,
    Capabilities,
    ScriptFeatures,
    capabilities_of,
    looks_empty,
    pattern_of,
)
from crawler.render.subresources import ParentPage, SubresourceLoader
from crawler.run.fetch import FetchError, RefusedError
from crawler.run.session import Session
from crawler.web.growing_lists import has_control_after_list, has_list
from crawler.web.links import ParsedPage

T = TypeVar("T")

_MOST_REMEMBERED = 2000  # sites, and scripts
_MOST_SCRIPTS_READ = 20
_SCRIPT_SECONDS = 10.0


class RenderPredictor:
    def __init__(self, session: Session, loader: SubresourceLoader) -> None:
        self._session, self._loader = session, loader
        self._stats: dict[str, RenderStats] = {}
        self._capabilities: dict[str, Capabilities] = {}
        self._trials: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def group_of(
        self, parent: ParentPage, features: ScriptFeatures, original: ParsedPage, body: bytes
    ) -> PageGroup | None:
        """The page's group, or None if its scripts cannot add to it."""
        lease, empty = parent.fetch.lease, looks_empty(original, features.has_slots)
        own = [source for source in features.sources if source.startswith(f"{lease.site}/")]
        # Other sites' scripts are not fetched for this, and are assumed to write to the page.
        capabilities = capabilities_of(features.code) | Capabilities(writes=len(own) < len(features.sources))
        for source in own[:_MOST_SCRIPTS_READ]:
            capabilities |= await self._capabilities_of(parent, source)
        if len(own) > _MOST_SCRIPTS_READ:
            capabilities |= UNKNOWN
        if not capabilities.writes and not (empty and not original.links):
            return None
        template = f"{features.template:x}{capabilities.mentioned_name(lease.url)}{'?' * empty}"
        # Scripts that every page has may make a list grow, so pages with one are judged apart.
        is_list = has_list(body)
        if is_list:
            template += "+" if has_control_after_list(body) else "="
        return PageGroup(template, pattern_of(lease.url), empty, is_list)

    @asynccontextmanager
    async def deciding(self, site: str, group: PageGroup) -> AsyncIterator[bool]:
        """Whether to render. Until a group gains, its pages go one at a time, so each result counts."""
        async with self._trials.setdefault((site, group.template), asyncio.Lock()):
            stats = await self._stats_of(site)
            if not stats.is_gaining(group):
                yield stats.should_render(group)
                return
        yield True

    async def record(self, site: str, group: PageGroup, added: int, asked_for_data: bool) -> None:
        stats = await self._stats_of(site)
        stats.record(group, added, asked_for_data)
        await self._session.write_note(f"render {site}", stats.saved())

    async def _stats_of(self, site: str) -> RenderStats:
        if site not in self._stats:
            saved = await self._session.read_note(f"render {site}")
            self._stats.setdefault(site, RenderStats(saved or {}))
        return _remember(self._stats, site, self._stats[site])

    async def _capabilities_of(self, parent: ParentPage, source: str) -> Capabilities:
        if (capabilities := self._capabilities.get(source)) is None:
            try:
                async with asyncio.timeout(_SCRIPT_SECONDS):
                    answer = await self._loader.shared(parent, source, {"accept": "*/*"})
            except RefusedError:
                capabilities = Capabilities()  # the browser would not get it either
            except (FetchError, TimeoutError):
                capabilities = UNKNOWN
            else:
                known = answer.status in (200, 404)
                capabilities = capabilities_of(answer.body.decode("latin-1")) if known else UNKNOWN
        return _remember(self._capabilities, source, capabilities)


def _remember(recent: dict[str, T], key: str, value: T) -> T:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _MOST_REMEMBERED:
        del recent[next(iter(recent))]
    return value
