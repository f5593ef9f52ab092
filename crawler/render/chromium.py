"""Finds Chromium, and builds launch options that cut it off from the network."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scrapy.settings import BaseSettings

from crawler.config.crawl_file import FILE_SETTING, CrawlFile
from crawler.errors import UsageError
from crawler.web.masking import is_secret_name
from crawler.web.urls import redact

_NAMES = (
    "chromium-headless-shell",  # Chromium without its user interface, which takes less CPU
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"),
)
_PATHS = (
    "/snap/bin/chromium",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_PLAYWRIGHT_CACHES = ("~/.cache/ms-playwright", "~/Library/Caches/ms-playwright")
_PLAYWRIGHT_BUILDS = ("chromium*/*/chrome-headless-shell", "chromium*/*/headless_shell", "chromium*/*/chrome")

# SubresourceLoader answers a page's requests. All other traffic (WebSockets, prefetching, the browser's
# own requests) goes to a proxy whose name cannot be resolved, so the browser never opens a connection.
_NO_NETWORK = (
    "--proxy-server=http://nowhere.invalid",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
)
# Each context is a window, for which Chromium would load its address bar's pop-ups and a spare process.
# This list replaces Playwright's, so it repeats those of its entries that matter here.
_UNUSED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,SpareRendererForSitePerProcess,AimEnabled,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,LensOverlay,MediaRouter,"
    "HttpsFirstBalancedModeAutoEnable,PaintHolding,OptimizationHints,AvoidCorsURLLoaderRestartOnRedirect"
)
_LEAN = ("--disable-gpu", "--js-flags=--max-old-space-size=512", f"--disable-features={_UNUSED_FEATURES}")


def launch_options(settings: BaseSettings) -> dict[str, Any]:
    """The user's PLAYWRIGHT_LAUNCH_OPTIONS, overridden by those that the crawl depends on."""
    try:
        given = settings.getdict("PLAYWRIGHT_LAUNCH_OPTIONS")
        arguments = [*_LEAN, *given.get("args", ()), *_NO_NETWORK]
    except (ValueError, TypeError):
        raise UsageError(
            'PLAYWRIGHT_LAUNCH_OPTIONS: give a JSON object like {"args": ["--lang=de"]}'
        ) from None
    if "proxy" in given:
        raise UsageError(
            "PLAYWRIGHT_LAUNCH_OPTIONS: the browser takes no proxy; set http_proxy and https_proxy"
        )
    return (
        {"env": _environment(settings)}
        | given
        | {
            "executable_path": find(str(settings.get("OPIC_CHROMIUM") or given.get("executable_path") or "")),
            "args": arguments,
            "handle_sigint": False,  # Ctrl-C reaches the driver too, and the crawl must be the one to stop it
            "handle_sigterm": False,
        }
    )


def _environment(settings: BaseSettings) -> dict[str, str]:
    """Ours without its secrets, as the browser runs code from the web."""
    in_file = set(settings.get(FILE_SETTING, CrawlFile()).variables) - {"HOME", "PATH", "TMPDIR"}
    return {
        name: value
        for name, value in os.environ.items()
        if name not in in_file and not is_secret_name(name) and redact(value) == value
    }


def find(named: str) -> str:
    if named:
        if found := shutil.which(os.path.expanduser(named)):
            return found
        raise UsageError(f"OPIC_CHROMIUM: {named} is not a program; try `apt-get install chromium`")
    if found := next(filter(None, map(shutil.which, _candidates())), None):
        return found
    raise UsageError(
        "rendering needs Chromium: run `apt-get install chromium` or `playwright install chromium`, "
        "or give its path with -s OPIC_CHROMIUM=PATH"
    )


def _candidates() -> Iterator[str]:
    yield from _NAMES
    yield from _PATHS
    for cache in filter(None, (os.environ.get("PLAYWRIGHT_BROWSERS_PATH"), *_PLAYWRIGHT_CACHES)):
        for build in _PLAYWRIGHT_BUILDS:
            yield from map(str, sorted(Path(os.path.expanduser(cache)).glob(build), reverse=True))
