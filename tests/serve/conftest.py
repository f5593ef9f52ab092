import re

import httpx
import pytest
from firecrawl import Firecrawl

from tests.support.product import wait_until

TOKEN = "a-token-for-the-tests"
OPEN = ("-s", "OPIC_ALLOW_NETWORKS=127.0.0.0/8", "-s", "DOWNLOAD_DELAY=0")


class Server:
    """`opic serve` on the store of an `Opic`, with Firecrawl's client and a plain one."""

    def __init__(self, opic, *flags):
        words = ["serve", "--port", 0, "--store", opic.store, *flags]
        self.process = opic.spawn("opic", *words, env={"OPIC_TOKEN": TOKEN})
        wait_until(lambda: "token" in self.process.stdout or not self.process.running)
        assert self.process.running, self.process.stderr
        self.url = re.search(r"http://127.0.0.1:\d+", self.process.stdout)[0]
        self.client = Firecrawl(api_key=TOKEN, api_url=self.url)
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(
            base_url=self.url, headers=headers, trust_env=False, timeout=90, limits=httpx.Limits()
        )

    def scrape(self, url, **options):
        return self.http.post("/v2/scrape", json={"url": url, **options})

    def finished(self, job):
        wait_until(lambda: self.http.get(f"/v2/crawl/{job}?limit=1").json()["status"] != "scraping")
        return self.client.get_crawl_status(job)

    def stop(self):
        self.http.close()
        self.process.interrupt()
        return self.process.wait()


@pytest.fixture
def start(opic, monkeypatch):
    """Starts a server. Unless other flags are given, it may reach the tests' sites, with no delay."""
    monkeypatch.setenv("no_proxy", "*")
    servers = []

    def start(*flags):
        servers.append(Server(opic, *(flags or OPEN)))
        return servers[-1]

    yield start
    for server in servers:
        if server.process.running:
            assert "Traceback" not in server.stop().stderr
        server.http.close()
