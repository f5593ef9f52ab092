"""What a run takes on from the store that it finds."""

from tests.support import page

SPIDER = "from crawler.spiders import OpicSpider\nclass Shop(OpicSpider):\n    name = 'shop'\n"


def test_the_default_store_is_not_shared_with_an_unrelated_crawl(opic, serve, tmp_path):
    def crawl(*words, **options):
        return opic.run("crawl", *words, "-sDOWNLOAD_DELAY=0", store=None, cwd=tmp_path, **options)

    first, second, third = (serve({"/": page("/a")}, default=page()) for _ in range(3))
    assert "Resuming" not in crawl(first.url, "--max-depth=0", "--deny=a b", "--content=main").stderr
    seal = (tmp_path / "crawl-data/seal").read_bytes()
    refused = crawl(second.url, check=False)
    assert refused.status == 2 and not second.log and (tmp_path / "crawl-data/seal").read_bytes() == seal
    assert all(words in refused.stderr for words in (first.host, "--store DIR", "--store crawl-data"))

    resumed = crawl(second.url, f"{first.url}/other").stderr
    assert "Resuming crawl-data, which remembers deny='a b' max_depth=0 content=main\n" in resumed
    resumed = crawl(third.url, "--store=crawl-data", "--max-depth=1", "--content=").stderr
    assert "which remembers deny='a b'\n" in resumed and third.paths == ["/", "/a"]


def test_nor_with_another_spider(opic, serve, tmp_path):
    def crawl(name):
        (tmp_path / "shop.py").write_text(SPIDER.replace("'shop'", repr(name)))
        words = "runspider", "shop.py", f"-aseeds={site.url}", "-sDOWNLOAD_DELAY=0", "-LWARNING"
        return opic.spawn("scrapy", *words, cwd=tmp_path, env={"PYTHONDONTWRITEBYTECODE": 1}).wait(
            check=False
        )

    site = serve({"/": page()})
    assert crawl("shop").status == 0
    opic.run("crawl", "--mode=refresh", "-sDOWNLOAD_DELAY=0", store=None, cwd=tmp_path)
    assert crawl("shop").status == 0
    refused = crawl("reviews")
    assert refused.status and "holds a crawl of the spider shop, not of reviews" in refused.stderr
