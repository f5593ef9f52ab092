"""DokuWiki as Debian sets it up: anyone may read, and only users may write."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from practice.applications.articles import FEATURED, Article, articles, slug, title_of
from practice.applications.php import PhpApplication

_STOCK_PAGES = Path("/var/lib/dokuwiki/data/pages")
_FOLDERS = "attic cache index locks log media media_attic media_meta meta pages tmp"
_SETTINGS = """<?php
$conf['title'] = 'Practice Wiki';
$conf['license'] = 'cc-by-sa';
$conf['useacl'] = 1;
$conf['superuser'] = '@admin';
$conf['savedir'] = __DIR__ . '/data';
$conf['updatecheck'] = 0;
$conf['dnslookups'] = 0;
// By default a page says "noindex" for its first five days, and these pages are only minutes old.
$conf['indexdelay'] = 0;
"""
_IMPORT = """<?php
require '/usr/share/dokuwiki/inc/init.php';
foreach (glob(DOKU_CONF . 'texts/*') as $file) {
    saveWikiText(basename($file), file_get_contents($file), 'created');
    idx_addPage(basename($file));
}
"""
# Its cookie holds the password, encrypted with a salt, so the salt must go with the sessions.
_COUNTDOWN = """
$left = (int) @file_get_contents(DOKU_CONF . 'countdown');
if ($left > 0) file_put_contents(DOKU_CONF . 'countdown', $left - 1);
if ($left == 1) array_map('unlink', glob(DOKU_CONF . '{sessions/*,data/meta/_htcookiesalt*}', GLOB_BRACE));
"""


class DokuWiki(PhpApplication):
    packages = "dokuwiki php-cli"
    source = Path("/usr/share/dokuwiki")
    listings = r"/(doku.php(\?id=start)?)?"  # its other lists say noindex

    @staticmethod
    def article(url: str) -> str | None:
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        if parts.path != "/doku.php" or query.pop("do", "show") != "show" or query.keys() != {"id"}:
            return None
        return title_of(query["id"])

    def php_options(self) -> list[str]:
        return [f"-dauto_prepend_file={self.directory / 'prepend.php'}"]

    def contents(self) -> Sequence[Article]:
        return articles()

    def build(self) -> None:
        files = {
            "prepend.php": "<?php define('DOKU_CONF', __DIR__ . '/');\n",
            "local.php": _SETTINGS,
            "acl.auth.php": "* @ALL 1\n* @user 8\n",
            "users.auth.php": "",
            "import.php": _IMPORT,
            "texts/start": "Start here:\n" + _list([article.title for article in self.contents()[:FEATURED]]),
        }
        for article in self.contents():
            heading, related = f"====== {article.title} ======", _list(article.related)
            blocks = [heading, *article.paragraphs, "===== See also =====", related]
            files[f"texts/{slug(article.title)}"] = "\n\n".join(blocks)
        for folder in "texts", *(f"data/{name}" for name in _FOLDERS.split()):
            (self.directory / folder).mkdir(parents=True)
        for name, text in files.items():
            (self.directory / name).write_text(text, encoding="utf-8")
        # Only root can read the stock pages. The one on syntax would load an outside feed.
        if os.access(_STOCK_PAGES, os.R_OK):
            pages, syntax = self.directory / "data/pages", shutil.ignore_patterns("syntax.txt")
            shutil.copytree(_STOCK_PAGES, pages, ignore=syntax, dirs_exist_ok=True)
        self.php(self.directory / "import.php")


class PrivateDokuWiki(DokuWiki):
    """Only its one user may read it."""

    user, password = "crawler", "c0rrect horse&battery"

    def contents(self) -> Sequence[Article]:
        """A few articles, which link in a ring."""
        few = articles()[:30]
        return [one._replace(related=[few[at - 1].title]) for at, one in enumerate(few)]

    def build(self) -> None:
        super().build()
        digest = hashlib.md5(self.password.encode()).hexdigest()  # one of the hashes that it accepts
        (self.directory / "users.auth.php").write_text(
            f"{self.user}:{digest}:Crawler:crawler@wiki.test:user\n"
        )
        (self.directory / "acl.auth.php").write_text("* @ALL 0\n* @user 1\n")
        (self.directory / "sessions").mkdir()
        with (self.directory / "prepend.php").open("a") as prepend:
            prepend.write(_COUNTDOWN)

    def php_options(self) -> list[str]:
        return [*super().php_options(), f"-dsession.save_path={self.directory / 'sessions'}"]

    def end_sessions_at(self, request: int) -> None:
        """Sign everyone out when this many more requests have come."""
        (self.directory / "countdown").write_text(str(request))


def _list(titles: list[str]) -> str:
    return "".join(f"  * [[{slug(title)}|{title}]]\n" for title in titles)
