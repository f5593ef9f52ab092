"""Replies and TLS servers that browsers accept, and mislabelled PDFs."""

import gzip
import ssl
from itertools import pairwise

import brotli
import pytest
import trustme
import zstandard

from crawler.store.store import Store
from tests.support import Reply, page
from tests.support.server import fresh_address

ONCE = {"RETRY_TIMES": 0, "OPIC_RETRY_DELAY": 0.05}
BODY = page(text="Whole").encode()
LARGE = BODY + b" " * 3_000_000
OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
LENGTH = b"Content-Length: %d\r\n" % len(BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n"
REST = b"\r\n" + BODY


def chunks(body):
    return b"\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


CHUNKS = chunks(BODY)
LOADED = {
    "length-twice": OK + LENGTH * 2 + REST,
    "length-listed": OK + b"Content-Length: %d, %d\r\n" % (len(BODY), len(BODY)) + REST,
    "length-unreadable": OK + b"Content-Length: many\r\n" + REST,
    "length-and-chunks": OK + b"Content-Length: 5\r\n" + CHUNKED + CHUNKS,
    "chunked-twice": OK + CHUNKED * 2 + CHUNKS,
    "identity": OK + b"Transfer-Encoding: identity\r\n" + LENGTH + REST,
    "after-body": OK + LENGTH + REST + b"<!-- served in 3 ms -->",
    "after-chunks": OK + CHUNKED + CHUNKS + b"0\r\n\r\n",
    "space-before-colon": OK + b"X-Frame-Options : DENY\r\n" + LENGTH + REST,
    "no-colon": OK + b"PHP Warning in line 3\r\n: x\r\nBad Name: x\r\n" + LENGTH + REST,
    "control": OK + b"X-Note: a\x01b\x7f\r\n" + LENGTH + REST,
    "folded": OK + b"X-Note: a\r\n b\r\n" + LENGTH + REST,
    "type-twice": OK + b"Content-Type: text/html\r\nServer: a\r\nServer: b\r\n" + LENGTH + REST,
    "many-headers": OK + b"X-Note: a\r\n" * 500 + LENGTH + REST,
    "long-header": OK + b"X-Note: " + b"a" * 100_000 + b"\r\n" + LENGTH + REST,
    "bare-newlines": (OK + LENGTH + b"\r\n").replace(b"\r", b"") + BODY,
    "status-line": b"\r\nhttp/1.1  200\r\nContent-Type: text/html\r\n" + LENGTH + REST,
    "early-hints": b"HTTP/1.1 103 Early Hints\r\nLink : </a>\r\n\r\n" + OK + LENGTH + REST,
    "last-type": b"HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\nContent-Type: text/html\r\n" + LENGTH + REST,
    "until-closed": OK + REST,
    "spaced-chunked": OK + CHUNKED.replace(b":", b" :") + CHUNKS,
    "trailer": OK + CHUNKED + CHUNKS[:-2] + b"Content-Type: video/mp4\r\n\r\n",
    "gzip-in-transfer": OK + b"Transfer-Encoding: gzip, chunked\r\n" + chunks(gzip.compress(BODY)),
    "after-br": OK + b"Content-Encoding: br\r\n\r\n" + brotli.compress(BODY) + b"\n",
    "after-zstd": OK + b"Content-Encoding: zstd\r\n\r\n" + zstandard.compress(BODY) + b"\n",
    "gzip-without-trailer": OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(BODY)[:-8],
}
REFUSED = {
    "lengths-differ": (OK + LENGTH + b"Content-Length: 5\r\n" + REST, "bad_response"),
    "bad-chunk": (OK + CHUNKED + b"\r\n3\r\n<p>\r\nnonsense\r\n", "bad_response"),
    "not-http": (b"SSH-2.0-OpenSSH\r\n", "bad_response"),
    "cut-length-twice": (OK + LENGTH * 2 + REST[:-1], "truncated"),
    "cut-spaced-length": (OK + LENGTH.replace(b":", b" :") + REST[:-1], "truncated"),
    "cut-identity": (LOADED["identity"][:-1], "truncated"),
    "cut-head": (OK + b"Content-Len", "connection_lost"),
    "cut-chunks": (OK + LENGTH + CHUNKED + CHUNKS[:-5], "truncated"),
}


@pytest.mark.parametrize("tls", [False, True])
def test_odd_replies_are_stored_whole_or_refused_with_the_cause(serve, ca, opic, tls):
    raws = LOADED | {name: raw for name, (raw, _) in REFUSED.items()}
    raws["large"] = OK + b"Content-Length: %d\r\n\r\n%b\r\nmore" % (len(LARGE), LARGE)
    raws["large-odd"] = raws["large"].replace(b"\r\n", b"\r\nno colon\r\n", 1)
    urls = {name: serve({f"/{name}": Reply(raw=raw)}, tls=tls).url + f"/{name}" for name, raw in raws.items()}
    log = opic.crawl(list(urls.values()), ONCE, env=ca.env).stderr
    rows = opic.rows("--all")
    assert {name: rows[url]["reason"] for name, url in urls.items() if rows[url]["state"] != "fetched"} == {
        name: reason for name, (_, reason) in REFUSED.items()
    }
    with Store(opic.store) as store:
        for name in [*LOADED, "large", "large-odd"]:
            body = store.contents.body(store.pages[store.index.find(urls[name])])
            assert body == (LARGE if name.startswith("large") else BODY), name
    for cause in ("Content-Length headers disagree", "chunk hex-length", "SSH-2.0"):
        assert cause in log


def test_an_odd_site_is_asked_twice_only_once_and_never_too_soon(serve, opic):
    paths = ["/a", "/b", "/c"]
    odd = OK + b"PHP Warning\r\n\r\n"
    site = serve({path: Reply(raw=odd + page(*paths).encode()) for path in ["/", *paths]})
    opic.crawl(site.url, ONCE | {"DOWNLOAD_DELAY": 0.2})
    assert sorted(site.paths) == ["/", "/", *paths] and len(opic.rows()) == 4
    assert all(after.start - before.start > 0.19 for before, after in pairwise(site.log))
    first, again = site.pages[:2]
    assert dict(again.headers) == dict(first.headers) | {"Connection": "close"}


def test_bytes_after_a_body_are_not_the_next_reply(serve, opic):
    body = page("/a")
    surplus = Reply(body + "HTTP/1.1 404 No\r\n\r\n", headers={"Content-Length": len(body)})
    site = serve({"/": surplus, "/a": page()})
    opic.crawl(site.url, ONCE)
    assert set(opic.rows()) == {site.url + "/", site.url + "/a"}


def test_a_pdf_is_known_by_its_first_bytes(serve, opic):
    pdf, label = b"%PDF-1.4\n%%EOF\n", {"Content-Type": "application/octet-stream"}
    files = {
        "/plain": Reply(pdf, headers=label),
        "/in-pieces": lambda _: Reply(iter([pdf[:2], pdf[2:]]), headers=label),
        "/zipped": Reply(gzip.compress(pdf), headers=label | {"Content-Encoding": "gzip"}),
    }
    others = {"/program": Reply(b"\x7fELF....", headers=label), "/empty": Reply(headers=label)}
    site = serve({"/": page(*files, *others), **files, **others})
    opic.crawl(site.url)
    rows = opic.rows("--all")
    assert [rows[site.url + path]["state"] for path in files] == ["fetched"] * 3
    assert [rows[site.url + path]["reason"] for path in others] == ["type"] * 2
    assert opic.run("cat", site.url + "/in-pieces").data == pdf


def old_server(serve, ca, ciphers):
    address = fresh_address()
    context = ca.context(address, key_type=trustme.KeyType.RSA)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(ciphers)
    return serve({"/": page()}, tls=context, address=address)


@pytest.mark.parametrize(
    ("settings", "reached"),
    [
        ({}, [True, True, True]),
        ({"DOWNLOADER_CLIENT_TLS_CIPHERS": "AES128-SHA"}, [True, False, True]),
        ({"DOWNLOAD_TLS_MIN_VERSION": "TLSv1.3"}, [False, False, True]),
    ],
)
def test_old_ciphers_and_scrapys_tls_settings(serve, ca, opic, settings, reached):
    sites = [old_server(serve, ca, ciphers) for ciphers in ("AES128-SHA", "ECDHE-RSA-AES256-SHA")]
    sites.append(serve({"/": page()}, tls=True))
    opic.crawl([site.url for site in sites], ONCE | settings, env=ca.env, check=False)
    assert [bool(site.paths) for site in sites] == reached


def test_an_unknown_issuer_gets_one_hint(serve, opic):
    log = opic.crawl(serve(tls=True).url, ONCE, check=False).stderr
    assert log.count("intermediate certificate") == 1 and "SSL_CERT_FILE" in log


@pytest.mark.parametrize("name", ["DOWNLOADER_CLIENT_TLS_CIPHERS", "DOWNLOAD_TLS_MAX_VERSION"])
def test_a_bad_tls_setting_is_refused(serve, opic, name):
    result = opic.crawl(serve().url, {name: "nonsense"}, check=False)
    assert result.status == 2 and name in result.stderr
