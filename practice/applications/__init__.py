"""Real web applications from Debian on loopback, each filled with the same articles.

Their pages link to outside hosts, so crawl them with the default scope.
"""

from practice.applications.application import Application
from practice.applications.cgit import Cgit
from practice.applications.dokuwiki import DokuWiki
from practice.applications.mediawiki import MediaWiki
from practice.applications.wordpress import WordPress

APPLICATIONS: dict[str, type[Application]] = {
    "mediawiki": MediaWiki,
    "dokuwiki": DokuWiki,
    "wordpress": WordPress,
    "cgit": Cgit,
}
