"""Spiders that are named by their file, as in `opic crawl shop.py`."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from scrapy import Spider
from scrapy.utils.spider import iter_spider_classes

from crawler.errors import UsageError

_PREFIX = "_spider_file_"  # the file may be called like a module that is already loaded


def spider_in(file: str) -> type[Spider]:
    path = Path(file).absolute()
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    spec = spec_from_file_location(_PREFIX + path.stem.replace(".", "_"), path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(path.parent))
    spec.loader.exec_module(module)
    if not (classes := list(iter_spider_classes(module))):
        raise UsageError(f"there is no spider with a name in {file}")
    return classes[-1]  # as `scrapy runspider` chooses


def file_of(spider: type[Spider]) -> str | None:
    """The file that `spider_in` took a spider from, if it did."""
    return sys.modules[spider.__module__].__file__ if spider.__module__.startswith(_PREFIX) else None
