"""The repository browser cgit, over a repository that has a text file for each article."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from practice.applications.application import run
from practice.applications.articles import Article, articles, slug, title_of
from practice.applications.php import PhpApplication

_FILES_PER_COMMIT = 5
_FIRST_COMMIT, _BETWEEN_COMMITS = 1_609_761_600, 7 * 86_400
_SETTINGS = """
virtual-root=/
# By default every page says "nofollow", which leaves nothing to crawl.
robots=index, follow
repo.url=manual
repo.path={repository}
"""
_CGI = """<?php
$variables = [
    'CGIT_CONFIG' => dirname(__DIR__) . '/cgitrc',
    'PATH_INFO' => rawurldecode(explode('?', $_SERVER['REQUEST_URI'])[0]),
    'QUERY_STRING' => $_SERVER['QUERY_STRING'] ?? '',
    'HTTP_HOST' => $_SERVER['HTTP_HOST'],
];
$process = proc_open(['/usr/lib/cgit/cgit.cgi'], [1 => ['pipe', 'w']], $pipes, null, $variables);
while ($line = rtrim(fgets($pipes[1]))) {
    header(preg_replace('/^Status:/', 'HTTP/1.1', $line));
}
fpassthru($pipes[1]);
proc_close($process);
"""


class Cgit(PhpApplication):
    packages = "cgit git php-cli"
    source = Path("/usr/share/cgit")
    programs = ("php", "git")
    listings = r"/|/manual/(tree/|log/.*|refs/.*)?(\?.*)?"
    rewrites = True

    @property
    def root(self) -> Path:
        return self.directory / "site"

    @staticmethod
    def article(url: str) -> str | None:
        """A file's `tree` or `plain` view at the head of the branch. A view by commit id does not count."""
        parts = urlsplit(url)
        folder, _, name = parts.path.rpartition("/")
        if folder not in ("/manual/tree", "/manual/plain") or parse_qsl(parts.query) not in (
            [],
            [("h", "master")],
        ):
            return None
        return title_of(name.removesuffix(".txt")) if name.endswith(".txt") else None

    def build(self) -> None:
        repository = self.directory / "manual.git"
        run(["git", "init", "--bare", "--initial-branch=master", repository], {})
        run(["git", "-C", repository, "fast-import"], {}, stdin="".join(_history()))
        (self.directory / "cgitrc").write_text(_SETTINGS.format(repository=repository))
        self.root.mkdir()
        (self.root / "index.php").write_text(_CGI)
        for name in "cgit.css", "cgit.png", "favicon.ico":
            (self.root / name).symlink_to(self.source / name)


def _history() -> Iterator[str]:
    """Input for `git fast-import`. Each file is added without its last paragraph, and finished later."""
    groups = [articles()[at : at + _FILES_PER_COMMIT] for at in range(0, len(articles()), _FILES_PER_COMMIT)]
    commits = [(verb, end, group) for verb, end in (("Draft", -1), ("Finish", None)) for group in groups]
    for number, (verb, end, group) in enumerate(commits):
        yield "commit refs/heads/master\n"
        yield f"committer Admin <admin@manual.test> {_FIRST_COMMIT + number * _BETWEEN_COMMITS} +0000\n"
        yield _data(f"{verb} {group[0].title} and others\n")
        for article in group:
            yield f"M 644 inline {slug(article.title)}.txt\n{_data(_text(article, end))}"


def _text(article: Article, end: int | None) -> str:
    return "\n\n".join(map(textwrap.fill, [article.title, *article.paragraphs[:end]])) + "\n"


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"
