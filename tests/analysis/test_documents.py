"""Office files, books, CSV and Markdown: how they are known, read, searched and compared."""

import io
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from crawler.analysis.page import analyse_page, documents
from crawler.web.documents import BY_EXTENSION
from crawler.web.links import media_type
from tests.support import Reply
from tests.support.pdfs import pdf

OCTETS = "application/octet-stream"


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name) if name == "mimetype" else name, text)
    return data.getvalue()


def odt(text):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "text")
    )
    body = f'<text:h text:outline-level="1">Minutes</text:h><text:p>{text}</text:p>' if text else ""
    body = f"<office:body><office:text>{body}</office:text></office:body>"
    content = f"<office:document-content {spaces}>{body}</office:document-content>"
    return zipped({"mimetype": BY_EXTENSION["odt"], "content.xml": content})


def read(body, label=OCTETS, name="file"):
    return analyse_page(body, label, f"https://example.com/docs/{name}")


@pytest.mark.parametrize(
    ("name", "title", "shown"),
    [
        ("test.docx", "AutoGen: Enabling", "\n# Abstract\n"),
        ("equations.docx", "equations.docx", "For `$m\\mathrm{=1}$`,"),
        ("test.xlsx", "test.xlsx", "| 89 | 82 | 100 | 12 |"),
        ("test.xls", "test.xls", "| 89 | 82 | 100 | 12 |"),
        ("test.pptx", "AutoGen: Enabling", "| 13 | 14 | 15 | 16 | 17 | 18 |"),
        ("test.epub", "Test EPUB Document", "> This is a blockquote for testing."),
    ],
)
def test_real_files_are_known_by_their_bytes(test_data, name, title, shown):
    body = (test_data / "documents" / name).read_bytes()
    assert media_type("text/html", body) == BY_EXTENSION[name.partition(".")[2]]
    found = read(body, "text/html", name)
    assert found["title"].startswith(title) and shown in found["markdown"] and not found["analysis_error"]
    assert read(body[: len(body) // 10], media_type("", body))["analysis_error"] == "damaged"


@pytest.mark.parametrize(
    ("label", "body", "name", "expected"),
    [
        ("text/plain", b"# Hi", "a.MD?raw=1", "text/markdown"),
        (OCTETS, b"a,b", "a.csv", "text/csv"),
        (OCTETS, b"\0\1\2", "a.csv", OCTETS),
        ("text/html", b"<h1>Hi", "blob/README.md", "text/html"),
        ("text/plain", b"Hi", "view?file=a.md", "text/plain"),
        ("application/vnd.ms-excel", b"a,b", "export", "text/csv"),
        ("text/x-markdown", b"# Hi", "a", "text/markdown"),
        ("text/html", b"\n%PDF-1.4", "a", "application/pdf"),
        ("text/html", b"<p>It starts with %PDF-1.4", "a", "text/html"),
        ("application/zip", zipped({"word/x": "", "mimetype": ""}), "a", "application/zip"),
        ("application/zip", zipped({"inner.docx": "", "word/document.xml": ""}), "a", "application/zip"),
    ],
    ids=range(11),
)
def test_the_type_of_a_reply(label, body, name, expected):
    assert media_type(label, body, f"https://example.md/{name}") == expected


def test_markdown_keeps_its_meaning_and_loses_what_could_run():
    source = (
        "---\ntitle: 'Tide notes'\ndate: 2021-02-15\n---\nTides\n=====\n"
        "See [the loft](loft.md)[^1] for $x_i$, at $5 or $6."
        " <script>alert(1)</script><img src=a.png onerror=b>\n\n"
        "- [x] done\n\n<nav>Menu words</nav>\n\n[^1]: Upstairs\n"
    )
    found = read(source.encode(), "text/markdown")
    assert found["markdown"].split("\n\n")[1:] == [
        "# Tides",
        "See [the loft](https://example.com/docs/loft.md)\\[1\\] for `$x_i$`, at $5 or $6."
        " ![](https://example.com/docs/a.png)",
        "- [x] done",
        "Menu words",
        "**\\[1\\]**",
        "Upstairs",
    ]
    assert (found["title"], found["published"]) == ("Tide notes", "2021-02-15")


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t")
def test_csv_as_programs_save_it(codec, separator):
    text = 'name,fee\r\n"Café\nnorth",1\r\nSouth,2\r\n'.replace(",", separator)
    found = read(text.encode(codec), "text/csv", "fees.csv")
    assert found["markdown"] == "| name | fee |\n| --- | --- |\n| Café north | 1 |\n| South | 2 |"
    assert found["title"] == "fees.csv"


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*'ab,"\n\\`*[]()|$^', "<br>", "<script>", "](javascript:a)", "---\n", "[^1]:"]))
)
def test_any_text_gives_markdown_without_html_or_scripts(pieces):
    reader = MarkdownIt("commonmark").enable("table")
    reader.validateLink = lambda _: True
    for label in "text/csv", "text/markdown":
        blocks = reader.parse(read("".join(pieces).encode(), label)["markdown"])
        tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
        assert not [
            one for one in tokens if "html" in one.type or "javascript" in one.attrs.get("href", "")[:10]
        ]


def test_a_file_without_text_says_why(monkeypatch):
    locked = b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage".encode("utf-16-le")
    assert read(locked)["analysis_error"] == "encrypted"
    assert read(odt(""))["analysis_error"] == "no_text"
    monkeypatch.setattr(documents, "MOST_CHARACTERS", 100)
    assert read(odt("long " * 30))["analysis_error"] == "too_large"


def test_documents_in_a_crawl(opic, serve):
    def file(body, label):
        return Reply(body=body, headers={"Content-Type": label})

    files = {
        "/minutes": file(odt("The walrus was seen."), "application/zip"),
        "/paper": file(pdf([("A walrus paper", 700)]), "text/html"),
        "/letter": file(rb"{\rtf1\ansi Dear walrus\par}", "application/x-rtf"),
        "/notes.md": file(b"# Notes\n\nOne *walrus*.", OCTETS),
        "/counts.csv": file(b"animal,count\nwalrus,3\n", OCTETS),
        "/export": file(b"<table><tr><td>walrus<td>4</table>", "application/vnd.ms-excel"),
        "/cut.odt": file(odt("walrus")[:120], BY_EXTENSION["odt"]),
        "/sources": file(zipped({"walrus.txt": "walrus" * 99}), "application/zip"),
    }
    site = serve({"/": "".join(f"<a href={path}>file</a>" for path in files), **files})
    opic.run("crawl", site.url, "-s", "DOWNLOAD_DELAY=0")
    hits = opic.run("search", "walrus", "--json").json()
    assert {hit["url"] for hit in hits} == {site.url + path for path in list(files)[:6]}
    rows = opic.rows("--all", "--fields", "url,reason,analysis_error")
    assert rows[f"{site.url}/cut.odt"]["analysis_error"] == "damaged"
    assert rows[f"{site.url}/sources"]["reason"] == "type"
    site.routes["/minutes"] = file(odt("The narwhal was seen."), "application/zip")
    opic.run("crawl", "-a", "mode=refresh", "-s", "DOWNLOAD_DELAY=0")
    diff = opic.run("diff", f"{site.url}/minutes").stdout
    assert "walrus" in diff and "narwhal" in diff
