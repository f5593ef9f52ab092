"""The commands of docs/guide.md, and the docs' links. The private site is in private/test_nightly.py."""

import asyncio
import csv
import json
import re
import shlex

import pyarrow.parquet as pq
import pytest
from mcp import Client, StdioServerParameters
from warcio.archiveiterator import ArchiveIterator

from practice import redis_server
from tests.frontier.rig import prose
from tests.spiders.guides import blocks, lines, shell
from tests.support.needs import need_redis
from tests.support.product import ROOT, SCRIPTS, environment, wait_until
from tests.support.replies import Reply


class Reader:
    """Someone who types a section's blocks in an empty directory, with loopback's addresses and no delay."""

    def __init__(self, opic, directory):
        self.opic, self.directory, self.addresses, self.env = opic, directory, {}, {}

    def typed(self, block):
        for example, real in self.addresses.items():
            block = block.replace(example, real)
        return block.replace("opic crawl ", "opic crawl --delay 0 ")

    def start(self, line):
        program, *words = shlex.split(line)
        if program == "export":
            return self.env.update([words[0].split("=")])
        return self.opic.spawn(program, *words, cwd=self.directory, env=self.env)

    def run(self, *some):
        processes = map(self.start, self.typed("".join(some)).splitlines())
        return "".join(process.wait().output for process in processes if process)


@pytest.fixture
def reader(opic, tmp_path):
    return Reader(opic, tmp_path)


def section(name):
    return blocks("guide.md", "sh", name)


def page(title, text, *links):
    anchors = "".join(f'<a href="{link}">{link}</a>' for link in links)
    return (
        f"<title>{title}</title><nav>{anchors}</nav><main><h1>{title}</h1><p>{text} {prose(title)}</p></main>"
    )


def test_a_site_as_markdown_and_a_question_answered(serve, reader, tmp_path):
    install = page("Setting up", "Install it with your package manager.")
    site = serve({"/": page("Welcome", "Hello.", "/install", "/lost"), "/install": install})
    reader.addresses = {"https://docs.example.org": site.url}
    said = reader.run(*section("A site as Markdown"))
    assert said.startswith("# Welcome") and "Finished: 3 pages" in said and "Fetched at" in said
    assert len(list((tmp_path / "site").glob("*/*.md"))) == 2
    [broken] = csv.DictReader((tmp_path / "broken.csv").read_text().splitlines())
    assert (broken["url"], broken["found_in"]) == (f"{site.url}/lost", f"{site.url}/")
    assert len(lines(tmp_path / "chunks.jsonl")) == len(lines(tmp_path / "best.jsonl")) == 2

    question, more = map(reader.run, section("A question answered"))
    assert question.startswith(" 1. Setting up") and '"passage": "# Setting up' in more
    assert "\n# Setting up\n\nInstall it with" in more


def test_a_table(serve, reader, tmp_path):
    def product(n, price):
        return f"<title>Kettle {n}</title><main><h1>Kettle {n}</h1><p class=price>£{price}.00</p>{prose(n)}"

    routes = {f"/kettle/{n}": product(n, 10 + n) for n in range(5)}
    site = serve(routes | {"/": "".join(f'<a href="{path}">more</a>' for path in routes)})
    reader.addresses = {"https://shop.example": site.url}
    found, own, later = section("A table")
    assert "(main): 5 records" in reader.run(found, own)
    site.routes["/kettle/2"] = product(2, 14)
    assert "price: 12.00 → 14.00" in reader.run(later)
    products, prices, changed = (
        list(csv.DictReader((tmp_path / f"{name}.csv").read_text("utf-8-sig").splitlines()))
        for name in ("products", "prices", "changed")
    )
    assert sorted(row["price"] for row in products) == [f"{10 + n}.00" for n in range(5)]
    assert {row["name"] for row in prices} == {f"Kettle {n}" for n in range(5)}
    assert [(row["former_price"], row["price"]) for row in changed] == [("12.00", "14.00")]


def test_a_nightly_watch(serve, reader, tmp_path):
    site = serve({"/": page("News", "It costs 10 euros.")})
    reader.addresses = {"https://news.example.org": site.url}
    first, script, copies = section("A nightly watch")
    reader.run(first)
    (tmp_path / "nightly.sh").write_text(reader.typed(script))
    site.routes["/"] = page("News", "It costs 12 euros.")
    assert "It costs [-10-]{+12+} euros." in shell(f"sh {tmp_path}/nightly.sh", "/").stdout
    assert "It costs 10 euros." in reader.run(copies) and (tmp_path / "backup/catalog.db").exists()


def test_an_archive(serve, reader, tmp_path):
    halls = [page("Hall", f"It has {n} rooms.") + "<img src=/plan.png>" for n in ("two", "three")]
    site = serve(
        {"/": halls, "/plan.png": Reply(b"\x89PNG\r\n\x1a\n", headers={"Content-Type": "image/png"})}
    )
    reader.addresses = {"https://museum.example.org": site.url}
    reader.run(*section("An archive"))
    with (tmp_path / "museum.warc.gz").open("rb") as file:
        bodies = [one.content_stream().read() for one in ArchiveIterator(file) if one.rec_type == "response"]
    assert sorted(bodies) == sorted([*map(str.encode, halls), b"\x89PNG\r\n\x1a\n"])


def test_an_agent(serve, tmp_path):
    site = serve({"/": page("Bees", "They swarm in May.")})
    settings = blocks("guide.md", "json")[0].replace("/home/me/opic/bin", str(SCRIPTS))
    server = json.loads(settings.replace("/home/me", str(tmp_path)))["mcpServers"]["opic"]
    server["args"] += ["-s", "OPIC_ALLOW_NETWORKS=127.0.0.0/8", "-s", "DOWNLOAD_DELAY=0"]

    async def ask():
        async with Client(StdioServerParameters(**server, env=environment())) as client:
            await client.call_tool("crawl", {"url": site.url})
            return await client.call_tool("search", {"query": "When do bees swarm?"})

    assert "They swarm in May." in asyncio.run(ask()).content[0].text


def test_more_machines(serve, reader, tmp_path):
    need_redis()
    sites = [serve({"/": page(f"Home {n}", "", "/a"), "/a": page(f"Page {n}", "")}) for n in range(4)]
    (tmp_path / "seeds.txt").write_text("".join(f"{site.url}\n" for site in sites))
    local, first, second, merge = section("More machines")
    assert "Finished: 8 pages" in reader.run(local)
    with redis_server.Server(appendonly="yes", requirepass="SECRET") as redis:
        reader.addresses = {"redis.example.org:6379": f"127.0.0.1:{redis.port}"}
        _, worker = map(reader.start, reader.typed(first).splitlines())
        wait_until(lambda: any(len(site.paths) > 2 for site in sites))
        reader.run(second)
        worker.wait()
        assert re.search(r"^w1 .*\nw2 ", reader.run(merge), re.MULTILINE)
    assert pq.read_table(tmp_path / "pages.parquet").num_rows == 8


def test_every_link_in_the_docs_leads_somewhere():
    broken = []
    for file in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", file.read_text()):
            target = file.parent / path if path else file
            text = target.read_text() if anchor and target.exists() else ""
            anchors = [
                re.sub(r"[^\w -]", "", one.lower()) for one in re.findall("^#+ (.*)", text, re.MULTILINE)
            ]
            if not target.exists() or (anchor and anchor not in [one.replace(" ", "-") for one in anchors]):
                broken.append((file.name, path, anchor))
    assert broken == []
