"""A WordPress blog on a private MariaDB, with the default theme and dated permalinks."""

import contextlib
import getpass
import html
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import urlsplit

from practice.applications.application import find, run, running
from practice.applications.articles import articles, slug, title_of
from practice.applications.php import PhpApplication

_FIRST_POST, _BETWEEN_POSTS = date(2021, 1, 4), timedelta(days=5)
_PERMALINK = re.compile(r"/\d{4}/\d\d/\d\d/([^/]+)/")
_SETTINGS = """<?php
define('DB_HOST', 'localhost:' . getenv('PRACTICE_DATABASE'));
define('DB_NAME', 'wordpress');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_CHARSET', 'utf8mb4');
define('WP_HOME', 'http://' . ($_SERVER['HTTP_HOST'] ?? '127.0.0.1'));
define('WP_SITEURL', WP_HOME);
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('DISABLE_WP_CRON', true);
define('AUTOMATIC_UPDATER_DISABLED', true);
$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';
"""
_INSTALL = """<?php
(new mysqli('localhost', 'root', '', '', 0, getenv('PRACTICE_DATABASE')))->query('CREATE DATABASE wordpress');
define('WP_INSTALLING', true);
function wp_new_blog_notification() {}  // it would send mail
require __DIR__ . '/site/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';
wp_install('Practice Blog', 'admin', 'admin@blog.test', true);
update_option('permalink_structure', '/%year%/%monthnum%/%day%/%postname%/');
update_option('rewrite_rules', '');
update_option('show_avatars', 0);  // they come from an outside host
update_option('default_pingback_flag', 0);
update_option('ping_sites', '');
foreach (json_decode(file_get_contents('php://stdin'), true) as $number => $post) {
    $post['post_category'] = [wp_create_category($post['category'])];
    $id = wp_insert_post($post + ['post_status' => 'publish', 'post_author' => 1]);
    if ($number % 5 == 0) {
        wp_insert_comment(['comment_post_ID' => $id, 'comment_content' => 'Thank you, this helped.']);
    }
}
"""


class WordPress(PhpApplication):
    packages = "wordpress wordpress-theme-twentytwentythree mariadb-server php-cli"
    source = Path("/usr/share/wordpress")
    programs = ("php", "mariadbd")
    listings = r"/((category|author)/[^/]+/|(\d+/){1,3})?(page/\d+/)?(\?query-\d+-page=\d+)?"
    rewrites = True

    _socket: Path  # the database's, while it runs

    @property
    def root(self) -> Path:
        return self.directory / "site"

    @staticmethod
    def article(url: str) -> str | None:
        parts = urlsplit(url)
        match = _PERMALINK.fullmatch(parts.path)
        return title_of(match[1]) if match and not parts.query else None

    def environment(self) -> dict[str, str]:
        return {"PRACTICE_DATABASE": str(self._socket)}

    @contextlib.contextmanager
    def services(self) -> Iterator[None]:
        # The application's own directory may have too long a path for a socket.
        with tempfile.TemporaryDirectory(prefix="mariadb-") as directory:
            self._socket = Path(directory, "socket")
            command = [find("mariadbd") or "mariadbd", *self._database_options(), f"--socket={self._socket}"]
            command += ["--skip-networking", "--skip-grant-tables"]
            with running(command, {}, self.directory / "mariadb.log", self._socket.exists):
                yield

    def build(self) -> None:
        # Debian's wp-config.php reads settings only from /etc, so the blog gets a copy of the program.
        shutil.copytree(self.source, self.root, ignore=shutil.ignore_patterns(".htaccess"))
        (self.root / "wp-config.php").write_text(_SETTINGS)
        (self.directory / "install.php").write_text(_INSTALL)
        run(["mariadb-install-db", *self._database_options(), "--skip-test-db", "--skip-name-resolve"], {})
        with self.services():
            self.php(self.directory / "install.php", stdin=json.dumps(list(_posts())))

    def _database_options(self) -> list[str]:
        return [
            "--no-defaults",
            f"--datadir={self.directory / 'database'}",
            f"--user={getpass.getuser()}",
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-log-file-size=8M",
        ]


def _posts() -> Iterator[dict[str, str]]:
    days = {article.title: _FIRST_POST + number * _BETWEEN_POSTS for number, article in enumerate(articles())}
    for article in articles():
        links = [f'<a href="/{days[title]:%Y/%m/%d}/{slug(title)}/">{title}</a>' for title in article.related]
        paragraphs = [*map(html.escape, article.paragraphs), f"See also {', '.join(links)}."]
        yield {
            "post_title": article.title,
            "post_name": slug(article.title),
            "post_date": f"{days[article.title]} 12:00:00",
            "post_content": "\n\n".join(paragraphs),
            "category": article.chapter,
        }
