"""The public interface as sets of one-line facts. A later release may add facts, and must lose none."""

import json
import re
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from pyarrow.parquet import read_schema

from tests.promises.old_site import unpack, url_of
from tests.support.needs import shared_redis

# The keys under these are data, and depend on the analyser's judgement.
_COUNTS = (".kinds", ".languages")


def keys(name, value):
    """Each path in a JSON document, with the type of its value unless that is null."""
    yield name
    if value is not None:
        yield f"{name} is {'number' if type(value) in (int, float) else type(value).__name__}"
    if isinstance(value, list):
        for item in value:
            yield from keys(f"{name}[]", item)
    elif isinstance(value, dict) and not name.endswith(_COUNTS):
        for key, item in value.items():
            yield from keys(f"{name}.{key}", item)


def names(opic, release):
    home = opic.store.parent
    yield from opic.spawn("python", Path(__file__).with_name("probe.py"), cwd=home).wait().stdout.splitlines()
    project = {"cwd": home, "env": {"SCRAPY_SETTINGS_MODULE": "crawler.settings"}}
    for words in ["list"], ["genspider", "--list"]:
        listed = opic.spawn("scrapy", *words, **project).wait().stdout
        yield from (f"scrapy {' '.join(words)}: {name}" for name in re.findall(r"^ *(\w+)$", listed, re.M))


def store_json(opic, release):
    unpack("refreshed", opic.store.parent, release)
    site = url_of("refreshed", release)
    opic.run("set", "--site", site, "delay=2")
    for command in [
        "analyse --again --workers 1",
        "status",
        "top",
        "sites",
        "rank",
        "set",
        "show {}/",
        "explain {}/2",
        "explain {}/private",
        "links {}/1",
        "history {}/2",
        "search moon",
        "top --by value",
    ]:
        yield from keys(command, opic.run(*command.format(site).split(), "--json").json())
    for command in [
        "changes --json",
        "export --all",
        "export --links",
        "export --since 0 --text --markdown --fields links,analysis_error",
        "export --fields headings",
        "export --chunks --since 0",
        "changes --diff --json",
    ]:
        yield from keys(command, opic.run(*command.split()).json_lines())
    for flags in ["--text --markdown", "--fields links,headings", "--links", "--chunks"]:
        opic.run("export", *flags.split(), "-o", table := opic.store.with_name("table.parquet"))
        yield from (f"Parquet of {flags}: {field.name} is {field.type}" for field in read_schema(table))
    opic.run("export", "--format", "markdown", "-o", folder := opic.store.with_name("markdown"))
    for file in folder.rglob("*.md"):
        yield f"Markdown file {file.relative_to(folder)}"
        front_matter = file.read_text().split("---\n")[1]
        yield from (f"Markdown front matter {line.partition(':')[0]}" for line in front_matter.splitlines())


def swarm_json(opic, release):
    unpack("swarm", home := opic.store.parent, release)
    swarm = ("--swarm", f"{shared_redis().url}?crawl={home.name}")
    opic.run("swarm", "restore", home / "checkpoint", *swarm, store=None)
    for command in ["status", "swarm status", "top", "sites", "explain {}/1", "links {}/1"]:
        words = command.format(url_of("swarm", release)).split()
        store = home / "worker" if words[0] == "links" else None  # no worker runs that could be asked
        yield from keys(f"{command} --swarm", opic.run(*words, "--json", *swarm, store=store).json())
    yield from _routes(opic.console(*swarm), url_of("swarm", release))


def store_routes(opic, release):
    unpack("refreshed", opic.store.parent, release)
    yield from _routes(opic.console(), url_of("refreshed", release))


def _routes(console, site):
    host, token = console.groups()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    reads = ["/?token={token}", "/console.css", "/console.js", "/icon.svg", "/metrics", "/api/status"]
    reads += ["/api/rankings", "/api/explain?url={site}/1"]
    reads += ["/api/pages?state=fetched", "/pages.csv?state=fetched"]
    writes = [("/api/pause", b""), ("/api/resume", b""), ("/api/stop", b"")]
    writes += [
        (path, json.dumps(body).encode())
        for path, body in [
            ("/api/add", {"urls": [f"{site}/added"]}),
            ("/api/set", {"rate": 5}),
            ("/api/set", {"site": site, "delay": None}),
        ]
    ]
    for path, body in [*((path, None) for path in reads), *writes]:
        request = Request(f"http://{host}{path.format(token=token, site=site)}", body, headers)
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            name, media = f"{request.get_method()} {path}", response.headers.get_content_type()
            text = response.read().decode()
        yield f"{name} gives {media}"
        if media == "application/json":
            yield from keys(name, json.loads(text))
        if media == "text/csv":
            yield from (f"{name} has the column {column}" for column in text.splitlines()[0].split(","))
        for metric, labels in re.findall(r"^(opic_\w+)(\S*) ", text, re.MULTILINE):
            yield " ".join([name, metric, *re.findall(r"(\w+)=", labels)])


PARTS = {part.__name__: part for part in (names, store_json, store_routes, swarm_json)}
