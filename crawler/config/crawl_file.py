"""The crawl file: a crawl's arguments, settings and sites in TOML, and the store's memory of it."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from crawler.config import values
from crawler.config.options import ARGUMENTS, SETTINGS, Options
from crawler.config.paths import packaged_seeds
from crawler.config.sites import SITE_KEYS, SiteOptions, read_sites
from crawler.config.toml_table import TomlTable
from crawler.errors import UsageError
from crawler.formatting import nearest
from crawler.store.catalog import Catalog
from crawler.store.store import CATALOG, storage_errors
from crawler.web.masking import is_secret_name
from crawler.web.seeds import has_urls
from crawler.web.urls import canonical, split

FILE_SETTING = "_OPIC_CRAWL_FILE"  # holds the run's `CrawlFile`

_ENTRY = "crawl_file"  # in the catalog

_LARGEST = 4 << 20
_TABLES = ("settings", "sites")
_PATH_SETTINGS = ("FILES_STORE", "HTTPCACHE_DIR", "IMAGES_STORE", "JOBDIR", "LOG_FILE", "OPIC_STORE_ROOT")


@dataclass(repr=False)
class CrawlFile:
    """A checked file, with its variables filled in and its paths absolute. The default is no file."""

    name: str = ""  # an absolute path, or a name inside the project's egg
    arguments: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    sites: dict[str, SiteOptions] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)  # the names of those that it reads

    def remember(self, catalog: Catalog) -> None:
        """Only names are saved, as values may be secret."""
        if self.name or catalog.get(_ENTRY):
            catalog.set(_ENTRY, {"name": self.name, "arguments": list(self.arguments)})

    @property
    def store(self) -> str:
        return str(self.arguments.get("store") or self.settings.get("JOBDIR") or "")


def read_crawl_file(name: str, spider_modules: Iterable[str] = ()) -> CrawlFile:
    source: Traversable = Path(os.path.abspath(os.path.expanduser(name)))
    if not os.path.exists(str(source)):
        source = next((file for file in packaged_seeds(spider_modules, name) if file.is_file()), source)
    on_disk = str(source) == os.path.abspath(os.path.expanduser(name))
    try:
        if os.path.exists(str(source)) and not source.is_file():
            raise UsageError(f"the crawl file {source} must be a regular file, as later runs read it again")
        with source.open("rb") as stream:
            data = stream.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"cannot read the crawl file {source}: {error.strerror}") from None
    if len(data) > _LARGEST:
        raise UsageError(f"the crawl file {source} is larger than {_LARGEST >> 20} MiB")
    name = str(source) if on_disk else name  # by name: the next deploy is another egg
    top = TomlTable.parse(data, name, Path(name).parent if on_disk else None)
    arguments = {key: _argument(top, key) for key in top if key not in _TABLES}
    table = top.table("settings")
    settings = {key: _setting(table, key) for key in table}
    sites = read_sites(top.table("sites"), list(ARGUMENTS))
    secrets = [value for key in top for value in _secret_variables(top, key).values()]
    secrets += [value for key in table if is_secret_name(key) for value in table.variables(key).values()]
    for site in sites.values():
        site.secrets += _secret_variables(top, "sites").values() if site.is_private else ()
        secrets += [*site.secrets, site.proxy.password] if site.proxy else site.secrets
    return CrawlFile(
        name, arguments, settings, sites, secrets, [one for key in top for one in top.variables(key)]
    )


def remembered_file(store: Path, spider_modules: Iterable[str] = ()) -> CrawlFile:
    """The file of the store's last run, read again. It has no say about where the store is."""
    if not (name := _memory(store).get("name")):
        return CrawlFile()
    try:
        file = read_crawl_file(name, spider_modules)
    except UsageError as error:
        raise UsageError(
            f"{error}. The store {store} was last crawled with that file; "
            "name another with --config FILE, or none with --config ''"
        ) from None
    file.arguments.pop("store", None)
    file.settings.pop("JOBDIR", None)
    return file


def dropped_arguments(store: Path, file: CrawlFile) -> dict[str, Any]:
    """The defaults of the arguments that the last run's file had and this one lacks.

    Without them the store would go on remembering a line that has been deleted.
    """
    dropped = set(_memory(store).get("arguments", ())) - {*file.arguments, "store"} if file.name else ()
    defaults = {name: getattr(Options, name) for name in dropped if name in ARGUMENTS}
    return {name: "" if value is None else value for name, value in defaults.items()}


def _memory(store: Path) -> dict[str, Any]:
    if not os.path.isfile(store / CATALOG):
        return {}
    with storage_errors(store), closing(Catalog(store / CATALOG, writable=False)) as catalog:
        return dict(catalog.get(_ENTRY, {})) if catalog.version else {}


def _secret_variables(table: TomlTable, key: str) -> dict[str, str]:
    return {name: value for name, value in table.variables(key).items() if is_secret_name(name)}


def _argument(top: TomlTable, key: str) -> Any:
    if key == "config":
        top.refuse(key, "one crawl file cannot name another")
    if key not in ARGUMENTS:
        hint = nearest(key.lower(), [*(name for name in ARGUMENTS if name != "config"), *_TABLES])
        if key.lower() in ARGUMENTS:
            hint = f"did you mean {key.lower()}?"
        elif key.isupper():
            hint = "a setting belongs under [settings]"
        elif f"OPIC_{key.upper()}" in SETTINGS or key.upper() in SETTINGS:
            hint = f"write {'OPIC_' * (key.upper() not in SETTINGS)}{key.upper()} under [settings]"
        elif key in SITE_KEYS:
            hint = 'it belongs to one site, under a heading such as [sites."example.org"]'
        top.refuse(key, f"unknown key; {hint}")
    if isinstance(top.values[key], dict):
        top.refuse(key, "expected a value, not a table")
    if key == "store":
        return top.get(key, top.path)
    if key == "seeds":
        return top.get(key, lambda value: _seeds(top, value))
    top.get(key, ARGUMENTS[key])
    return top.expand(key, top.values[key])


def _seeds(top: TomlTable, value: Any) -> str:
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, str) for part in parts):
        raise ValueError("expected a file's name or a list of URLs, in quotes")
    files = [part for part in parts if "://" not in part and not _are_hosts(top, part)]
    if files and len(parts) > 1:
        raise ValueError(f"give one file of seeds, or URLs: entry {parts.index(files[0]) + 1} is not a URL")
    for name, secret in {} if files else _secret_variables(top, "seeds").items():
        if any(secret in split(url)[1] for url in map(canonical, parts) if url):
            raise ValueError(
                f"a URL is stored and logged, so ${{{name}}} cannot be in it; send it in `headers`"
            )
    return top.path(files[0]) if files else values.text(parts)


def _are_hosts(top: TomlTable, text: str) -> bool:
    return has_urls(text) and not (top.directory and os.path.isfile(top.directory / text))


def _setting(table: TomlTable, key: str) -> Any:
    own = [name for name in SETTINGS if name.startswith("OPIC_")]
    if (name := key.lower().removeprefix("opic_")) in ARGUMENTS:
        table.refuse(key, f"it is an argument, so write `{name} = ...` above the first [table]")
    if key.startswith("OPIC_") and key not in own:
        table.refuse(key, f"unknown setting; {nearest(key, own)}")
    if key in SETTINGS:
        table.get(key, SETTINGS[key][1])
    value = table.expand(key, table.values[key])
    if key == "FEEDS":
        feeds = table.get(key, values.mapping).items()
        return {uri if ":" in uri or uri == "-" else table.path(uri): options for uri, options in feeds}
    is_path = key in _PATH_SETTINGS or (key == "OPIC_CHROMIUM" and "/" in str(value))
    return table.get(key, table.path) if is_path and "://" not in str(value) else value
