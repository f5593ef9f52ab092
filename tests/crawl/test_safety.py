"""Addresses, TLS, proxies, credentials, limits and failing disks."""

import base64
import gzip
import itertools
import os
import time
import zlib
from pathlib import Path

import brotli
import zstandard

from crawler.download.requests import is_trusted
from crawler.frontier.leases import Kind, Lease
from crawler.store.records import SiteFlag
from crawler.web.addresses import pack_address
from tests.support import Reply, page, redirect, wait_until

QUICK = {"OPIC_RETRY_DELAY": 0.1}


def test_private_addresses_are_refused_unless_allowed(serve, nameserver, opic):
    inner = serve(default=lambda _: page())
    nameserver.set("inner.test", inner.address)
    named = f"http://inner.test:{inner.port}"
    site = serve()
    twin = serve({"/": page()}, address=site.address)
    site.routes |= {
        "/robots.txt": f"Sitemap: {site.url}/map\nSitemap: {inner.url}/map",
        "/map": f"{inner.url}/listed\n",
        "/": page(
            inner.url + "/linked",
            named + "/named",
            "/hop",
            twin.url,
            f"http://[::ffff:{inner.address}]:{inner.port}/",
        ),
        "/hop": redirect(inner.url + "/redirected"),
    }
    settings = {"OPIC_DNS_SERVERS": nameserver.host}
    assert "private_address 5" in opic.crawl(site.url, settings, scope="web").stderr
    assert not inner.connections and twin.paths == ["/"]
    opic.crawl(settings=settings | {"OPIC_ALLOW_NETWORKS": f"{inner.address}/32"})
    assert {"/linked", "/named", "/redirected", "/listed"} <= set(inner.paths)


def test_a_public_seed_that_turns_private_is_not_trusted():
    def lease(address):
        return Lease(Kind.PAGE, "", "", 1, site_flags=SiteFlag.SEED, address=pack_address(address))

    assert is_trusted(lease("10.0.0.1")) and not is_trusted(lease("93.184.216.34"))


def test_names_are_resolved_once_and_recorded(serve, nameserver, opic):
    site = serve({"/": Reply(page("/a", "/b"), headers={"Connection": "close"}), "/a": page(), "/b": page()})
    local = serve({"/": page()}, address="127.0.0.1")
    nameserver.set("xn--bcher-kva.test", site.address)
    seeds = [f"http://bücher.test:{site.port}/", "http://nowhere.test/", f"http://localhost:{local.port}/"]
    result = opic.crawl(seeds, QUICK | {"OPIC_DNS_SERVERS": nameserver.host, "DOWNLOAD_DELAY": 0.05})
    assert len(site.paths) == 3 and local.paths == ["/"]
    assert [query.name for query in nameserver.log if query.type == "A"].count("nowhere.test") == 1
    assert len(nameserver.queries("xn--bcher-kva.test")) == 1 and not nameserver.queries("localhost")
    assert "http://nowhere.test (dns)" in result.stderr
    assert site.address in opic.run("sites", "--json").stdout


def test_the_next_sites_name_is_looked_up_ahead(serve, nameserver, opic):
    site = serve({"/": page(), "/robots.txt": Reply(headers={"Connection": "close"})})
    nameserver.set("brief.test", site.address, ttl=2)
    opic.crawl(
        f"http://brief.test:{site.port}/", {"OPIC_DNS_SERVERS": nameserver.host, "DOWNLOAD_DELAY": 3.8}
    )
    assert any(site.log[0].end < query.time < site.log[1].start - 0.3 for query in nameserver.log)


def test_certificates_are_verified(serve, ca, opic):
    good, wrong_name = serve({"/": page()}, tls=True), serve({"/": page()}, tls="other.test")
    assert "tls_certificate" in opic.crawl(good.url, QUICK, check=False).stderr
    assert not good.log
    result = opic.crawl([good.host, wrong_name.url], QUICK, env=ca.env)
    assert good.paths == ["/"] and not wrong_name.log and "tls_certificate" in result.stderr
    opic.crawl(settings={"DOWNLOAD_VERIFY_CERTIFICATES": False})
    assert wrong_name.paths == ["/"]


def test_proxies(serve, proxy, nameserver, ca, opic):
    inner = serve(default=page())
    plain, secure = serve({"/": page(inner.url)}), serve({"/": page()}, tls="secure.test")
    direct = serve({"/": page()})
    proxy.hosts["secure.test"] = secure.address
    address = proxy.url.replace("//", "//me:hush@")
    env = ca.env | {"http_proxy": address, "https_proxy": address, "no_proxy": direct.address}
    seeds = [plain.url, f"https://secure.test:{secure.port}/", direct.url]
    opic.crawl(seeds, {"OPIC_DNS_SERVERS": nameserver.host}, env=env, scope="web")
    assert plain.paths == secure.paths == direct.paths == ["/"] and not inner.connections
    assert {hit.path for hit in proxy.log} == {
        plain.url + "/robots.txt",
        plain.url + "/sitemap.xml",
        plain.url + "/",
        f"secure.test:{secure.port}",
    }
    assert all(hit.headers["Proxy-Authorization"] for hit in proxy.log)
    assert not any(hit.headers["Proxy-Authorization"] for hit in secure.log + direct.log)


def test_credentials_go_to_their_site_alone(serve, opic):
    site = serve()
    other = serve(default=lambda _: page(), address=site.address)
    site.routes |= {"/": page("/a", "/b", other.url), "/a": redirect(other.url + "/moved"), "/b": page()}
    seed = site.url.replace("//", "//me:s3cret@")
    output = opic.crawl(seed, {"LOG_LEVEL": "DEBUG"}, scope="web", max_pages=2).output
    result = opic.crawl(settings=QUICK)
    assert "credentials_needed" in result.stderr and "/b" not in site.paths
    output += opic.crawl(settings={"LOG_LEVEL": "DEBUG", "OPIC_SEEDS": seed}).output
    assert {hit.headers["Authorization"] for hit in site.log} == {
        "Basic " + base64.b64encode(b"me:s3cret").decode()
    }
    assert len(other.paths) == 2 and not any(hit.headers["Authorization"] for hit in other.log)
    assert "s3cret" not in output + opic.run("export", "--all").stdout
    assert not any(b"s3cret" in file.read_bytes() for file in opic.store.iterdir())


def test_a_crawl_listens_on_no_port(serve, opic):
    site = serve({"/": Reply(delay=100)})
    crawl = opic.start(site.url)
    wait_until(lambda: site.paths)
    sockets = {os.readlink(link) for link in Path(f"/proc/{crawl.pid}/fd").iterdir()}
    table = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    assert [row[3] for row in table if f"socket:[{row[9]}]" in sockets] == ["01"]  # one, established


def coded(body, coding):
    return Reply(body, headers={"Content-Encoding": coding})


def drip(_):
    def pieces():
        while True:
            time.sleep(0.2)
            yield "."

    return Reply(pieces())


def peak_memory(crawl):
    peak = 0
    while crawl.running:
        status = Path(f"/proc/{crawl.pid}/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024 if "VmHWM" in status else peak
        time.sleep(0.05)
    return peak


def test_hostile_responses_are_refused_in_bounded_memory(serve, opic):
    zeros, whole = bytes(300 << 20), page().encode()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
    cases = {
        "/endless": (lambda _: Reply(itertools.repeat(b"x" * 65536)), "too_large"),
        "/declared": (Reply(raw=head + b"Content-Length: 99999999999\r\n\r\n"), "too_large"),
        "/gzip-bomb": (coded(gzip.compress(zeros, 1), "gzip"), "too_large"),
        "/zstd-bomb": (coded(zstandard.compress(zeros), "zstd"), "too_large"),
        "/br-bomb": (coded(brotli.compress(zeros, quality=1), "br"), "too_large"),
        "/drip": (drip, "too_slow"),
        "/short": (Reply(raw=head + b"Content-Length: 999\r\n\r\n<p>"), "truncated"),
        "/short-chunks": (Reply(raw=head + b"Transfer-Encoding: chunked\r\n\r\n3\r\n<p>\r\n"), "truncated"),
        "/short-gzip": (coded(gzip.compress(whole)[:-20], "gzip"), "bad_encoding"),
        "/garbage": (Reply(raw=b"\x00\x01 what\r\n\r\n"), "bad_response"),
        "/headers": (
            lambda _: Reply(raw=itertools.chain([head], itertools.repeat(b"X: y\r\n" * 999))),
            "bad_response",
        ),
        "/video": (
            lambda _: Reply(itertools.repeat(b"x" * 65536), headers={"Content-Type": "video/mp4"}),
            "type",
        ),
        "/endless-error": (lambda _: Reply(itertools.repeat(b"x" * 65536), 404), "http_404"),
        "/deflate": (coded(zlib.compress(whole), "deflate"), None),
        "/untyped": (Reply(page(), headers={"Content-Type": None}), None),
        "/links": (page(*(f"http://a.test/{n}" for n in range(50_000)), "/" + "x" * 3000), None),
    }
    sites = {path: serve({path: answer}) for path, (answer, _) in cases.items()}
    # Each is within the size limit, but all at once are more than the cap.
    big = coded(gzip.compress(b"a" * (10 << 20)), "gzip")
    big.headers["Content-Type"], big.delay = "text/plain", 1
    crowd = [serve({"/": big}) for _ in range(110)]
    seeds = [site.url + path for path, site in sites.items()] + [site.url for site in crowd]
    crawl = opic.start(seeds, {"RETRY_TIMES": 0})
    assert 0 < peak_memory(crawl) < 700 << 20
    assert "max_links 40,001" in crawl.wait().stderr
    rows = opic.rows("--all")
    assert {path: rows[site.url + path]["reason"] for path, site in sites.items()} == {
        path: reason for path, (_, reason) in cases.items()
    }
    assert sum(row["state"] == "fetched" for row in rows.values()) == 113
    assert opic.run("cat", sites["/deflate"].url + "/deflate").data == whole
    assert sites["/video"].log[-1].sent < 10 << 20


def test_a_timeout_is_retried(serve, opic):
    site = serve({"/": [Reply(page(), delay=100), page()]})
    opic.crawl(site.url, QUICK | {"DOWNLOAD_TIMEOUT": 2})
    assert site.paths == ["/", "/"] and len(opic.rows()) == 1


def test_five_thousand_sites_on_1024_descriptors(practice_web, opic, tmp_path):
    web = practice_web(sites=5000, pages=1, links=1, page_bytes=300)
    (tmp_path / "seeds.txt").write_text("\n".join(web.seeds))
    opic.crawl(tmp_path / "seeds.txt", {"RETRY_TIMES": 0}, sitemaps=False, limits={"NOFILE": 1024})
    assert set(opic.rows()) == web.urls
    assert "unreachable" not in (opic.store / "crawl.log").read_text()


def test_a_full_disk_stops_the_crawl_and_loses_nothing(serve, opic):
    paths = [f"/{n}" for n in range(60)]
    site = serve({"/": page(*paths)}, default=lambda _: Reply(os.urandom(50_000).hex(), delay=0.03))
    result = opic.crawl(site.url, limits={"FSIZE": 2_000_000}, check=False)
    assert result.status == 1 and "disk is full" in result.stderr and "Traceback" not in result.stderr
    opic.verify()
    opic.crawl()
    assert len(opic.rows()) == 61
    opic.verify()


def test_a_damaged_page_is_found_and_fetched_again(serve, opic):
    body = os.urandom(20_000).hex()
    site = serve({"/": page("/big"), "/big": body})
    opic.crawl(site.url)
    content = bytearray((opic.store / "content.dat").read_bytes())
    content[len(content) // 2] ^= 1
    (opic.store / "content.dat").write_bytes(content)
    assert opic.verify(check=False).status == 1
    served = opic.run("cat", site.url + "/big", check=False)
    assert (served.status, served.data) == (1, b"")
    opic.run("verify", "--repair")
    opic.crawl()
    assert site.paths == ["/", "/big", "/big"] and opic.run("cat", site.url + "/big").stdout == body
    opic.verify()
