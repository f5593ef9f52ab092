"""Real web applications on loopback, each filled with the same prose.

Their pages link to outside hosts, so crawl them with the default scope.
"""

from practice.applications.application import Application
from practice.applications.cgit import Cgit
from practice.applications.datasette import Datasette
from practice.applications.dokuwiki import DokuWiki
from practice.applications.mediawiki import MediaWiki
from practice.applications.oscar import Oscar
from practice.applications.pelican import Pelican
from practice.applications.trac import Trac
from practice.applications.wordpress import WordPress

APPLICATIONS: dict[str, type[Application]] = {
    "mediawiki": MediaWiki,
    "dokuwiki": DokuWiki,
    "wordpress": WordPress,
    "cgit": Cgit,
    "datasette": Datasette,
    "oscar": Oscar,
    "pelican": Pelican,
    "trac": Trac,
}
