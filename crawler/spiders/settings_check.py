"""Warnings about Scrapy settings that a user has set to no effect."""

import logging
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings

from crawler.config.options import SETTINGS
from crawler.middlewares.address_guard import other_handlers
from crawler.run.session import Session

logger = logging.getLogger(__name__)

# Each table has the names of settings, and what holds in their place.
_ALWAYS = {
    "AUTOTHROTTLE_DEBUG": "the store's crawl.log has the time of each request",
    "CONCURRENT_REQUESTS_PER_IP": "OPIC_ADDRESS_DELAY spaces the requests to one address",
    "DOWNLOAD_DELAY_JITTER RANDOMIZE_DOWNLOAD_DELAY": "delays are not varied",
    "DUPEFILTER_CLASS DUPEFILTER_DEBUG": "the store knows which requests have been made",
    "ROBOTSTXT_PARSER": "the crawler reads robots.txt itself, by RFC 9309",
    "SCHEDULER_DEBUG SCHEDULER_DISK_QUEUE SCHEDULER_MEMORY_QUEUE SCHEDULER_PRIORITY_QUEUE "
    "SCHEDULER_START_DISK_QUEUE SCHEDULER_START_MEMORY_QUEUE": "the queue is in the store, by importance",
}
_BY_OPIC_SPIDER = {
    "DEPTH_PRIORITY": "use the argument order=bfs or order=dfs",
    "DEPTH_STATS_VERBOSE": "`opic export` gives each page's depth",
    "HTTPERROR_ALLOW_ALL HTTPERROR_ALLOWED_CODES": "error pages are recorded, and never reach the spider",
    "METAREFRESH_ENABLED METAREFRESH_IGNORE_TAGS METAREFRESH_MAXDELAY REDIRECT_ENABLED "
    "REDIRECT_PRIORITY_ADJUST": "a page's redirect is queued like a link, if the scope allows it",
    "REFERER_ENABLED REFERRER_POLICIES REFERRER_POLICY": "no Referer is sent",
    "RETRY_EXCEPTIONS RETRY_GIVE_UP_LOG_LEVEL RETRY_PRIORITY_ADJUST": (
        "RETRY_TIMES, RETRY_HTTP_CODES and OPIC_RETRY_DELAY govern retries"
    ),
    "URLLENGTH_LIMIT": "the limit is fixed; the argument deny leaves out more",
}
_BY_OUR_HANDLER = {
    "DNS_RESOLVER DNSCACHE_ENABLED DNSCACHE_SIZE TWISTED_DNS_RESOLVER": (
        "the crawler has its own resolver; OPIC_DNS_SERVERS names its servers"
    ),
    "DOWNLOAD_FAIL_ON_DATALOSS": "a body that is cut short is never kept",
    "DOWNLOAD_WARNSIZE": "only DOWNLOAD_MAXSIZE applies",
    "DOWNLOADER_CLIENTCONTEXTFACTORY": "TLS is not Twisted's here",
    "HTTP2_MAX_FRAME_SIZE HTTPX_HTTP2_ENABLED": "the crawler speaks HTTP/2 wherever a server offers it",
}

# On by default in Scrapy and off here, so it is turning them off that changes nothing.
_OFF = ("DOWNLOAD_DELAY_JITTER", "RANDOMIZE_DOWNLOAD_DELAY", "REFERER_ENABLED")

# Scrapy reads these too, but has no default for them in its settings.
_WITHOUT_DEFAULT = """
    CONCURRENT_REQUESTS_PER_IP FILES_EXPIRES FILES_RESULT_FIELD FILES_URLS_FIELD IMAGES_EXPIRES
    IMAGES_MIN_HEIGHT IMAGES_MIN_WIDTH IMAGES_RESULT_FIELD IMAGES_THUMBS IMAGES_URLS_FIELD
    MEDIA_ALLOW_REDIRECTS
"""
_DEFAULTS = {name: value for name, value in vars(default_settings).items() if name.isupper()}
KNOWN_SETTINGS = (*_DEFAULTS, *_WITHOUT_DEFAULT.split(), *SETTINGS)
_KNOWN = {name.replace("_", ""): name for name in KNOWN_SETTINGS}


def warn_of_settings(session: Session) -> None:
    """Give one warning for each setting that is ignored or misspelt."""
    settings, ignored = session.settings, dict(_ALWAYS)
    if not session.stock_spider:
        ignored |= _BY_OPIC_SPIDER | ({} if other_handlers(settings) else _BY_OUR_HANDLER)
    for warning in (*_ignored(settings, ignored), *_misspelt(settings)):
        logger.warning("%s", warning)


def _is_set(settings: BaseSettings, name: str) -> bool:
    return (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["addon"]


def _ignored(settings: BaseSettings, table: Mapping[str, str]) -> Iterator[str]:
    for names, instead in table.items():
        for name in names.split():
            usual = 0 if name in _OFF else _DEFAULTS.get(name, 0)
            if _is_set(settings, name) and _as_text(settings[name]) != _as_text(usual):
                yield f"The setting {name} is ignored: {instead}"
    slots = settings.getdict("DOWNLOAD_SLOTS").values()
    if keys := sorted({key for slot in slots for key in slot} - {"delay"}):
        yield f"In DOWNLOAD_SLOTS only `delay` applies to pages, not {', '.join(keys)}"


def _as_text(value: object) -> str:
    """The same for a value in a settings file and on the command line."""
    text = str(dict(value) if isinstance(value, Mapping) else value).lower().removesuffix(".0")
    return {"false": "0", "true": "1"}.get(text, text)


def _misspelt(settings: BaseSettings) -> Iterator[str]:
    """Projects have settings of their own, so only a name within a letter of a known one is reported."""
    for name in map(str, settings):
        letters = name.upper().replace("_", "").replace("-", "")
        if name.startswith("_") or _KNOWN.get(letters) == name or not _is_set(settings, name):
            continue
        near = [known for known in _KNOWN if known[0] == letters[:1] and abs(len(known) - len(letters)) < 2]
        for match in get_close_matches(letters, near, 1, 0.87):
            meant = _KNOWN[match]
            # Such as USER_AGENTS, a list for the project's own middleware.
            is_plural = letters == f"{match}S" and isinstance(settings[name], list | tuple | set | Mapping)
            if match == letters or not (is_plural or _is_set(settings, meant)):
                yield f"Neither Scrapy nor the crawler has a setting {name}: did you mean {meant}?"
