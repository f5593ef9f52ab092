"""The paths of a crawl's store and seed files, with and without scrapyd."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from crawler.errors import UsageError

DEFAULT_STORE = "crawl-data"


def scrapyd_project() -> str | None:
    """The project's name, if this process is a scrapyd job."""
    return os.environ.get("SCRAPY_PROJECT") if "scrapyd" in sys.modules else None


def store_path(named: str, jobdir: str, default: str, root: str, spider: str) -> Path:
    if not (project := scrapyd_project()):
        return Path(named or jobdir or default).expanduser()
    if Path(jobdir).parts[-3:-1] == (project, spider):
        jobdir = ""  # scrapyd's `jobs_dir` is new for each job, so nothing would ever resume
    store = Path(named or jobdir or spider).expanduser()
    if store.is_absolute():
        return store
    root = root or os.environ.get("OPIC_STORE_ROOT") or DEFAULT_STORE
    directory = Path(root).expanduser().absolute() / project
    if ".." in store.parts or not store.parts:
        raise UsageError(f"the store {str(store)!r} must lie inside {directory}, or be an absolute path")
    return directory / store


def packaged_seeds(spider_modules: Iterable[str], name: str) -> Iterator[Traversable]:
    """Where a relative path may lie inside the project's packages, which may be zipped."""
    path = Path(name)
    if path.is_absolute() or ".." in path.parts or name.startswith("~") or ":" in name or len(name) > 255:
        return
    for package in dict.fromkeys(module.partition(".")[0] for module in spider_modules):
        with suppress(ImportError, TypeError):  # a lone module holds no files
            yield (
                files(package) / "seeds" / path.as_posix().removeprefix(f"{package}/").removeprefix("seeds/")
            )
