"""`PrivateAnswer`: what the browser and the spider need to know of a private site's answer."""

from collections.abc import Awaitable, Callable, Iterable

from crawler.private.reply import SiteReply
from crawler.private.site_session import SiteSession
from crawler.web.masking import MASK
from crawler.web.outcome import SECRET
from crawler.web.scope import without_port
from crawler.web.urls import split


class PrivateAnswer:
    """It keeps the answer with its secrets, which only the browser is given. Implements `Private`."""

    def __init__(
        self, session: SiteSession, save_places: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        self._save_places = save_places
        self.reply = SiteReply("", 0)
        self._session = session
        self._secrets = session.credentials.secrets

    @property
    def body(self) -> bytes:
        return self.reply.body

    async def read(self, reply: SiteReply, other_urls: Iterable[str]) -> None:
        self.reply = reply
        known = dict(self._secrets.places)
        urls = [reply.location, *reply.links.others, *reply.links.avoided, *other_urls]
        self._secrets.note_answer(urls, reply.body)
        if self._save_places and self._secrets.places != known:
            await self._save_places()

    async def read_rendered(self, html: str, loaded: Iterable[str]) -> None:
        body, content_type = html.encode(errors="replace"), "text/html; charset=utf-8"
        await self.read(
            SiteReply(self.reply.url, 200, "", content_type, body, lasting=self._secrets.lasting), loaded
        )

    def mask(self, text: str) -> str:
        return self._secrets.mask_text(text)

    def avoided(self, urls: Iterable[str]) -> dict[str, str]:
        on_page, found = self._session.learn_links(self.reply), {}
        sent = self.reply.location.encode() + self.reply.body
        had_secret = self._secrets.mask(sent) != sent
        for url in urls:
            if self._is_own(split(url)[0]):
                rule = self._session.rule_against(url) or on_page.get(url)
            else:
                rule = SECRET if MASK in url and had_secret else None
            if rule:
                found[url] = rule
        return found

    def _is_own(self, site: str) -> bool:
        credentials, host = self._session.credentials, site.partition("://")[2]
        is_named = site == split(self.reply.url)[0] or credentials.host in (host, without_port(host))
        return is_named and credentials.may_go_to(site)
