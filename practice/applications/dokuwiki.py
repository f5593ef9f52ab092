"""DokuWiki as Debian sets it up: anyone may read, and only users may write."""

import os
import shutil
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from practice.applications.application import Application
from practice.applications.articles import FEATURED, articles, slug, title_of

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


class DokuWiki(Application):
    packages = "dokuwiki php-cli"
    source = Path("/usr/share/dokuwiki")

    @staticmethod
    def article(url: str) -> str | None:
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        if parts.path != "/doku.php" or query.pop("do", "show") != "show" or query.keys() != {"id"}:
            return None
        return title_of(query["id"])

    def php_options(self) -> list[str]:
        return [f"-dauto_prepend_file={self.directory / 'prepend.php'}"]

    def build(self) -> None:
        files = {
            "prepend.php": "<?php define('DOKU_CONF', __DIR__ . '/');\n",
            "local.php": _SETTINGS,
            "acl.auth.php": "* @ALL 1\n* @user 8\n",
            "users.auth.php": "",
            "import.php": _IMPORT,
            "texts/start": "Start here:\n" + _list([article.title for article in articles()[:FEATURED]]),
        }
        for article in articles():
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


def _list(titles: list[str]) -> str:
    return "".join(f"  * [[{slug(title)}|{title}]]\n" for title in titles)
