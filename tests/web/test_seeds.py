import gzip
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.errors import UsageError
from crawler.web.seeds import Seed, read_seeds, seeds_from_stream
from crawler.web.urls import canonical

A, B = "http://a.test/x,y", "https://b.test/"
CLEAN = f"{A}\n{B}\n"


def read(data):
    bad = []
    stream = io.BytesIO(data if isinstance(data, bytes) else data.encode())
    return [seed.url for seed in seeds_from_stream(stream, "seeds.txt", bad.append)], bad


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        *(CLEAN.encode(codec) for codec in ("utf-8-sig", "utf-16")),
        gzip.compress(CLEAN.encode("utf-16"), mtime=0),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"# café\n\n  '{A}'\xa0 # mine\n\t“HTTPS://B.TEST”".encode("cp1252"),
        f"URL\n{A}\nb.test",
        f"{A}, {B}",
        f'My sites\n\nName,URL\nNode.js,"{A}"\n,\n"two\nlines",b.test\n',
        f"sep=;\nExport;;\nLogo;Link;Note\nhttp://no.test/;{A};x\nhttp://no.test/;{B};y",
        f"{A}\tFirst one\n{B}\tSecond",
        f'1,"{A}"\n2,b.test',
        f'"{A}",first\n{B},second',
        f'["{A}","{B}"]',
        f'[\r\n  "{A}",\r\n  "b.test"\r\n]'.encode("utf-16"),
        f'{{"name": "x", "urls": ["{A}", "{B}"]}}'.replace("/", r"\/"),
        f'[{{"url": "{A}", "site": "http://no.test"}}, {{"link": "{B}"}}]',
        f'{{"url": "{A}"}}\n{{"url": "{B}"}}',
        f'#,Adresse\n1,"{A}"\n2,{B}',
    ],
)
def test_every_form_gives_the_clean_result(data):
    assert read(data) == ([A, B], [])


def test_bad_lines_are_reported_by_number_without_secrets():
    urls, bad = read(
        f"{A}\nword\nftp://me:secret@c.test\n\x1b[2J\nme@c.test\nhttp://c.test/a b\nme:secret@\n{B}"
    )
    assert urls == [A, B]
    assert [re.match(r"seeds.txt, line (\d):", message)[1] for message in bad] == list("234567")
    assert all(message.isprintable() and "secret" not in message for message in bad)


@pytest.mark.parametrize(
    "data", [f"['{A}', '{B}']", f'["{A}", "{B}"', f"[{A}, {B}]", f'["{A}"]\n{B}', "[" * 5000 + '"']
)
def test_broken_json_is_refused(data):
    with pytest.raises(UsageError, match="looks like JSON"):
        read(data)


def test_json_entries_that_are_no_urls_are_reported():
    urls, bad = read(f'["{A}", 7, {{"name": "c.test"}}, "{B}"]')
    assert urls == [A, B] and [message.split(":")[0][-7:] for message in bad] == ["entry 2", "entry 3"]
    assert [seed.url for seed in read_seeds(f'["{A}", "{B}"]', pytest.fail)] == [A, B]


@pytest.mark.parametrize(
    "typo",
    [
        "https://docs.example,test/page",
        "https://docs.example;test/page",
        "https://docs.example,test",
        "https://www,example.test/page",
        "https://docs,example.test",
        "docs.example,test/page",
        "www,example.test",
        "http://127.0.0,1:8000/",
        "https://https://a.test/",
        "http://https//a.test/",
        "https://a.testhttps://b.test/",
        "https://a..test/",
    ],
)
def test_a_mistyped_seed_is_never_another_host(typo):
    with pytest.raises(UsageError):
        read(typo)
    with pytest.raises(UsageError):
        read_seeds(typo, pytest.fail)
    for data in (f"{A}\n{typo}\n{B}", f'url,name\n"{A}",a\n{typo},b\n{B},c'):
        if typo.endswith(",test") and data.startswith("url"):
            continue  # this could be a row with a cell too many
        urls, bad = read(data)
        assert urls == [A, B] and len(bad) == 1


def test_hosts_in_a_table_are_not_taken_for_typos():
    for data in (
        "https://a.test,news\nb.test,en",
        "a.test,12\nb.test,3",
        "x,a.test\ny,b.test",
        "a.test,b.test",
    ):
        assert read(data) == (["https://a.test/", B], [])


def test_an_endless_line_is_one_bad_line():
    urls, bad = read("x" * 3_000_000 + "\n" + CLEAN)
    assert urls == [A, B]
    assert len(bad) == 1 and len(bad[0]) < 200


@pytest.mark.parametrize(
    ("data", "message"),
    [("", "no usable"), ("word", "no usable"), (b"PK\3\4", "save it as CSV"), (b"\x1f\x8bxx", "cannot read")],
)
def test_unusable_files(data, message):
    with pytest.raises(UsageError, match=message):
        read(data)


@pytest.mark.parametrize("codec", ["utf-16-be", "utf-16-le", "utf-32"])
def test_an_encoding_that_browsers_do_not_read_is_refused(codec):
    with pytest.raises(UsageError, match="in UTF-8"):
        read(CLEAN.encode(codec))


def test_a_file_is_read_as_it_is_needed():
    stream = io.BytesIO(CLEAN.encode() * 100_000)
    seeds = seeds_from_stream(stream, "seeds.txt", pytest.fail)
    assert next(seeds).url == A
    assert stream.tell() < 200_000


def test_urls_given_directly():
    assert list(read_seeds(f"{A},http://me:p%40@c.test/ host:81,a.test/p", pytest.fail)) == [
        Seed(A, None, None),
        Seed("http://c.test/", None, ("me", "p@")),
        Seed("https://host:81/", "http://host:81/", None),
        Seed("https://a.test/p", "http://a.test/p", None),
    ]


def test_a_comma_between_two_whole_hosts_is_no_typo():
    seeds = read_seeds("https://example.com,example.org", pytest.fail)
    assert [seed.url for seed in seeds] == ["https://example.com/", "https://example.org/"]


@pytest.mark.parametrize("spec", ["seeds.txt", "urls.csv", "dir/x", "seeds", "my seeds.txt", "seeds.txt.gz"])
def test_a_missing_file_is_not_a_host(spec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=re.escape(str(tmp_path / spec))):
        read_seeds(spec, pytest.fail)


def test_a_file_comes_before_a_host_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.test").write_text(CLEAN)
    assert [seed.url for seed in read_seeds("c.test", pytest.fail)] == [A, B]


PIECES = [b"http://", b"a.test", b"url", b"\n", b",", b";", b'"', b"\t", b" ", b"/", b"@", b":"]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=2), max_size=25))
def test_any_bytes_give_canonical_seeds_or_a_message(parts):
    try:
        urls, bad = read(b"".join(parts))
    except UsageError as error:
        assert "seeds.txt" in str(error)
    else:
        assert urls and all(canonical(url) == url for url in urls)
        assert all(message.isprintable() for message in bad)
