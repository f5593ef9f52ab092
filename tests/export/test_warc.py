import gzip
import subprocess
from dataclasses import replace

from fastwarc.warc import ArchiveIterator as FastIterator
from fastwarc.warc import WarcRecordType
from msgspec import structs
from warcio.archiveiterator import ArchiveIterator

from crawler.store.store import Store
from tests.cli.stores import BINARY, A, B, build, page
from tests.support.product import SCRIPTS


def read(path):
    """Each record with its payload, once two readers have checked the digests."""
    assert subprocess.run([SCRIPTS / "warcio", "check", path]).returncode == 0
    with path.open("rb") as file:
        records = [(record, record.raw_stream.read()) for record in ArchiveIterator(file)]
    with path.open("rb") as file:
        verified = [record.verify_block_digest() for record in FastIterator(file, parse_http=False)]
    assert verified == [True] * len(records)
    with path.open("rb") as file:
        assert all(one.verify_payload_digest() for one in FastIterator(file, WarcRecordType.response))
    assert records[0][0].rec_type == "warcinfo" and records[0][0].rec_headers["WARC-Filename"] == path.name
    assert {record.rec_headers.protocol for record, _ in records} == {"WARC/1.1"}
    return records


def answers(records):
    kept = [pair for pair in records if pair[0].rec_type in ("response", "revisit")]
    return {record.rec_headers["WARC-Target-URI"]: (record, payload) for record, payload in kept}


def test_pages_duplicates_and_redirects(cli, store, tmp_path):
    with Store(store, write=True) as opened:
        opened.catalog.set("user_agent", "Tester/1")
        opened.pages.put(structs.replace(opened.pages[opened.index.find(f"{A}/copy")], history=1e6))
    cli("export", "-o", path := tmp_path / "out.warc.gz")
    found = answers(records := read(path))
    assert set(found) == {row["url"] for row in cli("export").json_lines()} | {f"{A}/copy", f"{A}/old"}
    assert found[f"{A}/binary"][1] == BINARY
    redirect = found[f"{A}/old"][0].http_headers
    assert (redirect.get_statuscode(), redirect["Location"]) == ("301", f"{A}/hub")

    (copy, payload), original = found[f"{A}/copy"], found[f"{A}/"][0].rec_headers
    assert (copy.rec_type, payload) == ("revisit", b"") and list(found)[-1] == f"{A}/copy"
    refers = [copy.rec_headers[f"WARC-Refers-To{name}"] for name in ("", "-Target-URI", "-Date")]
    assert refers == [original["WARC-Record-ID"], f"{A}/", original["WARC-Date"]]
    assert copy.rec_headers["WARC-Payload-Digest"] == original["WARC-Payload-Digest"]

    for (request, _), (response, _) in zip(records[1::2], records[2::2], strict=True):
        assert request.rec_headers["WARC-Concurrent-To"] == response.rec_headers["WARC-Record-ID"]
        assert request.http_headers["User-Agent"] == "Tester/1"

    cli("export", "--top", 1, "-o", path)
    ((alone, payload),) = answers(read(path)).values()
    assert (alone.rec_headers["WARC-Target-URI"], payload) == (f"{A}/copy", b"<title>Home</title>")


def test_headers_agree_with_the_payload(cli, opic, tmp_path):
    head = (
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\ntransfer-encoding: chunked\r\nContent-Length: 3\r\n"
        b"Content-MD5: x\r\nX-Name: caf\xe9\r\nX-Split: a\n\nb\r\n"
    )
    build(opic.store, [f"{B}/"], {f"{B}/": replace(page(b"plain body"), head=head)})
    cli("export", "-o", path := tmp_path / "out.warc")
    record, payload = answers(read(path))[f"{B}/"]
    headers = {name.lower(): value for name, value in record.http_headers.headers}
    assert (payload, headers["content-length"]) == (b"plain body", "10")
    assert not {"content-encoding", "transfer-encoding", "content-md5"} & set(headers)
    assert headers["x-crawler-content-encoding"] == "gzip" and b"X-Name: caf\xe9\r\n" in path.read_bytes()


def test_rotation(cli, store, tmp_path):
    cli("export", "--all", "-o", tmp_path / "a.warc.gz", "--max-size", "4kB")
    paths = sorted(tmp_path.iterdir())
    assert [path.name for path in paths] == [f"a-{n:05}.warc.gz" for n in range(len(paths))]
    assert len(paths) > 1 and all(path.stat().st_size <= 4000 for path in paths)
    assert sum(len(answers(read(path))) for path in paths) == 9
    assert "9 pages to 9 files" in cli("export", "--all", "-o", paths[0], "--max-size", 1).stderr
    note = cli("export", "--top", 0, "-o", tmp_path / "a.warc.gz", "--max-size", "1GB").stderr
    assert "a-00001.warc.gz and any after it" in note
    assert gzip.decompress(paths[0].read_bytes()).count(b"WARC-Type") == 1
