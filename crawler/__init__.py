"""An importance-first web crawler on Scrapy."""

import os
import sys

__version__ = "0.1.0"


def _prefer_deployed_egg() -> None:
    """scrapyd puts a job's egg last on the path, where any other copy of this package would hide it."""
    from importlib import import_module
    from zipfile import Path, is_zipfile

    for egg in sys.path:
        if egg.endswith(".egg") and is_zipfile(egg) and Path(egg, "crawler/addon.py").exists():
            if not os.path.abspath(__file__).startswith(os.path.abspath(egg) + os.sep):
                sys.path.insert(0, egg)
                del sys.modules[__name__]
                import_module(__name__)  # the import under way returns what is then in `sys.modules`
            return


if "scrapyd" in sys.modules and "SCRAPY_PROJECT" in os.environ:
    _prefer_deployed_egg()
