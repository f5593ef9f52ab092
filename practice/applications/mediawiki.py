"""MediaWiki on SQLite, as its installer sets it up."""

import secrets
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from practice.applications.articles import FEATURED, articles
from practice.applications.php import PhpApplication

_SETTINGS = """
$wgServer = WebRequest::detectServer();
$wgPingback = false;
$wgUseInstantCommons = false;
$wgEnableEmail = false;
$wgParserCacheType = CACHE_NONE;
$wgCacheDirectory = __DIR__ . '/cache';
"""


class MediaWiki(PhpApplication):
    packages = "mediawiki php-cli php-sqlite3"
    source = Path("/usr/share/mediawiki")
    listings = "/index.php/Main_Page"  # its other lists say noindex

    @staticmethod
    def article(url: str) -> str | None:
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        title = query.pop("title", unquote(parts.path).removeprefix("/index.php/")).replace("_", " ")
        return title if not query and any(title == article.title for article in articles()) else None

    def environment(self) -> dict[str, str]:
        return {"MW_CONFIG_FILE": str(self.directory / "LocalSettings.php")}

    def build(self) -> None:
        scripts = self.root / "maintenance"
        self.php(
            scripts / "install.php",
            *("--dbtype=sqlite", f"--dbpath={self.directory}", f"--confpath={self.directory}"),
            *("--server=http://127.0.0.1", "--scriptpath=", f"--pass={secrets.token_hex()}"),
            *("Practice Wiki", "Admin"),
        )
        with (self.directory / "LocalSettings.php").open("a") as settings:
            settings.write(_SETTINGS)
        (texts := self.directory / "texts").mkdir()
        for article in articles():
            text = "\n\n".join([*article.paragraphs, "== See also ==", _list(article.related)])
            (texts / f"{article.title}.txt").write_text(text, encoding="utf-8")
        self.php(scripts / "importTextFiles.php", "--user=Admin", "--rc", *sorted(texts.iterdir()))
        featured = _list([article.title for article in articles()[:FEATURED]])
        self.php(scripts / "edit.php", "--user=Admin", "Main Page", stdin=f"Start here:\n{featured}")
        self.php(scripts / "runJobs.php")


def _list(titles: list[str]) -> str:
    return "\n".join(f"* [[{title}]]" for title in titles)
