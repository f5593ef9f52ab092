import json

from tests.support import page


def test_crawl_from_an_empty_directory_and_resume(opic, serve, tmp_path):
    site = serve({"/": page("/a", "/b", title="Home"), "/a": page(), "/b": page()})
    (tmp_path / "my seeds.txt").write_text(f"{site.url}/\n")

    def run(*words, **options):
        return opic.run(*words, store=None, cwd=tmp_path, **options)

    run("crawl", "-a", "max_pages=1", "my seeds.txt", "-s", "DOWNLOAD_DELAY=0", "-O", "feed.jsonl")
    assert site.paths == ["/"] and (tmp_path / "crawl-data").is_dir()
    assert json.loads((tmp_path / "feed.jsonl").read_text())["url"] == f"{site.url}/"

    (tmp_path / "crawl-data").rename(tmp_path / "moved")
    run("--store", "moved", "crawl", "-s", "DOWNLOAD_DELAY=0")
    assert sorted(site.paths) == ["/", "/a", "/b"]
    status = run("status", "--json", env={"OPIC_STORE": "moved"}).json()
    assert (status["fetched"], status["run"]["pages"], status["running"]) == (3, 2, False)
    assert "ended" in run("status", "--store", "moved").stdout


def test_several_urls_are_seeds(opic, serve, tmp_path):
    sites = [serve({"/": page()}) for _ in range(2)]
    words = ["crawl", sites[0].url, "-s", "DOWNLOAD_DELAY=0", sites[1].url, "-o", "-:jsonl"]
    result = opic.run(*words, store=None, cwd=tmp_path, env={"OPIC_STORE": opic.store})
    assert [site.paths for site in sites] == [["/"], ["/"]]
    assert all(f'"url": "{site.url}/"' in result.stdout for site in sites)
    assert len(opic.rows()) == 2


def test_a_missing_seeds_file_gets_one_line(opic, tmp_path):
    result = opic.run("crawl", "absent.txt", cwd=tmp_path, check=False)
    assert result.status == 2 and "absent.txt" in result.stderr and result.stderr.count("\n") == 1
