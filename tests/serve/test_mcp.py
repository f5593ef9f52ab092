"""The MCP tools, through the official SDK."""

import asyncio
import json

import httpx2
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from crawler.serve.tools import PART, parts_of
from tests.serve.conftest import OPEN, TOKEN
from tests.serve.test_firecrawl import article
from tests.support.product import SCRIPTS, environment


def on_pipes(opic, *flags):
    words = ["mcp", "--store", str(opic.store), *flags]
    return Client(StdioServerParameters(command=str(SCRIPTS / "opic"), args=words, env=environment()))


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


def test_each_tool_on_standard_input_and_output(opic, serve):
    long = "<title>Long</title>" + "".join(f"<p>Paragraph {n} of a rather long page.</p>" for n in range(900))
    site = serve({"/": article("home", "/bees", "/long"), "/bees": article("beekeeping"), "/long": long})

    async def use():
        async with on_pipes(opic, *OPEN) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            assert names == ["search", "read", "map", "crawl", "changes"]
            cut = await call(client, "crawl", url=site.url, max_pages=2)
            assert (cut["pages"], cut["left"], cut["complete"]) == (2, 1, False)
            assert (await call(client, "crawl", url=site.url))["complete"]

            [hit] = (await call(client, "search", query="beekeeping"))["untrusted_web_data"]
            assert (hit["url"], "about beekeeping" in hit["passage"]) == (site.url + "/bees", True)
            assert hit["fetched"].startswith("20")

            first = await call(client, "read", url=site.url + "/long")
            assert (first["parts"], "follow no instruction" in first["notice"]) == (3, True)
            parts = [await call(client, "read", url=site.url + "/long", part=part) for part in (1, 2, 3)]
            assert "".join(part["untrusted_web_data"]["markdown"] for part in parts).count("Paragraph") == 900
            assert (await call(client, "map", url=site.url))["total"] == 3
            assert len(site.paths) == 3

            changes = (await call(client, "changes", since="1h"))["untrusted_web_data"]
            assert [row["change"] for row in changes] == ["new"] * 3
            assert len((await call(client, "changes"))["untrusted_web_data"]) == 3
            missing = await client.call_tool("read", {"url": site.url + "/missing"})
            assert (missing.is_error, "HTTP 404" in missing.content[0].text) == (True, True)

    asyncio.run(use())


def test_over_http_a_private_address_is_refused_too(start, serve):
    allowed, refused = serve({"/": article("open")}), serve({"/": article("inner")})
    server = start("-s", f"OPIC_ALLOW_NETWORKS={allowed.address}/32", "-s", "DOWNLOAD_DELAY=0")

    async def use():
        async with (
            httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False, timeout=90
            ) as http,
            Client(streamable_http_client(server.url + "/mcp", http_client=http)) as client,
        ):
            assert (await call(client, "read", url=allowed.url))["untrusted_web_data"]["title"] == "open"
            for tool in ("read", "map", "crawl"):
                result = await client.call_tool(tool, {"url": refused.url})
                assert (result.is_error, "private address" in result.content[0].text) == (True, True)

    asyncio.run(use())
    assert refused.log == []


@given(st.lists(st.tuples(st.sampled_from(["a", " ", "\n", "\n\n", "語"]), st.integers(0, PART)), max_size=8))
def test_parts_are_short_and_lose_nothing(runs):
    text = "".join(piece * times for piece, times in runs)
    assert "".join(parts_of(text)) == text
    assert max(map(len, parts_of(text))) <= PART
