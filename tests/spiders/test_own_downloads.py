"""Media pipelines, `download_async`, download handlers and reactors in a site spider's project."""

import io
from itertools import pairwise

from PIL import Image

from tests.spiders.guides import lines
from tests.spiders.test_site_spiders import configure, crawl, spider
from tests.support import Reply, page, redirect

MEDIA = """
async def extract(self, response):
    answer = await self.crawler.engine.download_async(scrapy.Request(response.urljoin("/api")))
    yield {
        "api": answer.text,
        "file_urls": [response.urljoin(url) for url in response.css("i::text").getall()],
        "image_urls": [response.urljoin("/photo.png")],
    }
"""


def test_media_pipelines_and_download_async_work_within_the_guards(project, serve, opic):
    photo = io.BytesIO()
    Image.new("RGB", (4, 4)).save(photo, "PNG")
    private = serve(default=lambda _: "secret")
    robots = "User-agent: *\nCrawl-delay: 0.15\nDisallow: /barred"
    site = serve({"/robots.txt": robots, "/api": "42", "/photo.png": Reply(photo.getvalue())})
    other = serve({"/robots.txt": robots, "/far.txt": "far"}, address=site.address)
    site.routes |= {
        "/flaky.txt": [Reply(status=503), "flaky"],
        "/big.txt": "x" * 6000,
        "/moved.txt": redirect(other.url + "/far.txt"),
        "/inward.txt": redirect(private.url + "/a.txt"),
    }
    urls = ["/flaky.txt", "/big.txt", "/moved.txt", "/inward.txt", "/barred.txt", other.url + "/barred.txt"]
    site.routes["/"] = "".join(f"<i>{url}</i>" for url in [*urls, private.url + "/b.txt"])
    spider(project, MEDIA)
    pipelines = {"scrapy.pipelines.files.FilesPipeline": 1, "scrapy.pipelines.images.ImagesPipeline": 2}
    configure(project, f"ITEM_PIPELINES = {pipelines}\nFILES_STORE = IMAGES_STORE = 'media'")
    settings = {"DOWNLOAD_MAXSIZE": 5000, "MEDIA_ALLOW_REDIRECTS": True, "OPIC_RETRY_DELAY": 0.05}
    result = crawl(opic, project, site.url, settings, sitemaps=False)
    (item,) = lines(project / "items.jsonl")
    assert item["api"] == "42" and len(item["images"]) == 1
    assert [(project / "media" / file["path"]).read_text() for file in item["files"]] == ["flaky", "far"]
    assert not private.connections and "/barred.txt" not in site.paths + other.paths
    assert result.stderr.count("(private_address)") == result.stderr.count("(robots)") == 1
    assert "too_large" in result.stderr and "Referer" not in result.stderr
    for server in (site, other):
        assert min(later.start - earlier.start for earlier, later in pairwise(server.log)) >= 0.15
    opic.verify()


def test_a_handler_of_the_project_keeps_the_address_guard(serve, opic):
    private = serve(default=lambda _: "secret")
    site = serve({"/": page("/a", private.url + "/"), "/a": page()})
    handlers = {"http": "scrapy.core.downloader.handlers.http11.HTTP11DownloadHandler"}
    result = opic.crawl(site.url, {"DOWNLOAD_HANDLERS": handlers}, scope="web")
    assert site.paths == ["/", "/a"] and not private.connections
    assert result.stderr.count("DOWNLOAD_HANDLERS") == 1


def test_another_reactor_is_refused_in_one_line(project, serve, opic):
    spider(project, "")
    configure(project, "TWISTED_REACTOR = 'twisted.internet.selectreactor.SelectReactor'")
    result = crawl(opic, project, serve().url, check=False)
    (line,) = result.stderr.splitlines()
    assert result.status == 2 and "remove TWISTED_REACTOR" in line
