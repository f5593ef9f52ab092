import re
import shlex
import unicodedata
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from crawler.export import markdown_folder
from crawler.export.file_names import file_name
from crawler.web.urls import canonical
from tests.export.conftest import SITE, article
from tests.support.product import ROOT


def row(path, text="Text", **more):
    return dict.fromkeys(markdown_folder.FIELDS) | {"url": SITE + path, "markdown": text, **more}


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://a.org/", "a.org/index.md"),
        ("https://a.org/guide", "a.org/guide.md"),
        ("https://a.org/guide/", "a.org/guide/index.md"),
        ("https://a.org/guide/intro.html", "a.org/guide/intro.html.md"),
        ("http://a.org:8080/文档/安装", "a.org+8080+http/文档/安装.md"),
        ("https://a.org/index", "a.org/index~#.md"),
        ("https://a.org/Wiki/Main?p=2", "a.org/wiki/Main-p-2~#.md"),
        ("https://a.org/x.md/..%2f..%2fetc/.git/nul", "a.org/x.md_/etc/git/_nul~#.md"),
    ],
)
def test_names_are_readable(url, name):
    assert re.sub(r"~\w{12}", "~#", file_name(canonical(url))) == name


_PARTS = [
    "/",
    "/",
    "a",
    "A",
    "index",
    ".md",
    "_",
    "?",
    "%2F",
    "%2e",
    "%00",
    "%ff",
    " ",
    "-",
    "é",
    "e\u0301",
    "ß",
]
_PARTS += ["ss", "İ", "ａ", "文" * 40, "~", "\\", "con", "x/" * 90]
_SITES = ["https://a.org/", "http://a.org/", "https://a.org:81/", "https://[::1]/", "https://a.md/"]


@given(
    st.lists(st.tuples(st.sampled_from(_SITES), st.lists(st.sampled_from(_PARTS), max_size=5)), max_size=60)
)
def test_names_stay_inside_and_never_collide(drawn):
    urls = {url for site, parts in drawn if (url := canonical(site + "".join(parts)))}
    names = [file_name(url) for url in urls]
    folded = {unicodedata.normalize("NFD", name).casefold() for name in names}
    assert len(folded) == len(urls)
    assert not folded & {str(parent) for name in folded for parent in Path(name).parents}
    for name in names:
        assert len(name.encode()) < 600
        assert all(re.fullmatch(r"[^.\-\\:\0][^\\:\0]*", part) for part in name.split("/"))
        assert max(len(part.encode()) for part in name.split("/")) < 255


@given(
    st.text(min_size=1) | st.sampled_from(["a\n---\nb: !!python/none", "yes", "\x85\u2028\ufffe", "\\---"])
)
def test_any_title_stays_text(tmp_path_factory, title):
    folder = tmp_path_factory.mktemp("title")
    markdown_folder.write([row("/", title=title)], str(folder))
    _, front, text = (folder / "example.com/index.md").read_text().split("---")
    assert (yaml.safe_load(front)["title"], text) == (title, "\n\nText\n")


def test_only_changed_files_are_written_and_only_own_files_removed(tmp_path):
    site = tmp_path / "example.com"
    markdown_folder.write(map(row, ["/same", "/changes", "/deep/er/goes", "/edited"]), str(tmp_path))
    (site / "edited.md").write_text((site / "edited.md").read_text() + "My note")
    (site / "copy.md").write_bytes((site / "same.md").read_bytes())
    (site / "empty.md").touch()
    inode = (site / "same.md").stat().st_ino
    tally = markdown_folder.write([row("/same"), row("/changes", "New")], str(tmp_path))
    assert tally == markdown_folder.FileCounts(written=1, unchanged=1, removed=1)
    assert {path.stem for path in site.iterdir()} == {"same", "changes", "edited", "copy", "empty"}
    assert (site / "same.md").stat().st_ino == inode


def test_an_interrupted_export_removes_nothing_and_its_files_are_known_later(tmp_path):
    def interrupted():
        yield row("/second")
        raise KeyboardInterrupt

    markdown_folder.write([row("/first")], str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        markdown_folder.write(interrupted(), str(tmp_path))
    assert files(tmp_path) == ["example.com/first.md", "example.com/second.md"]
    (tmp_path / ".opic-draft").write_text("left by kill -9")
    markdown_folder.write([row("/third")], str(tmp_path))
    assert files(tmp_path) == ["example.com/third.md"]


def test_links_and_other_files_are_never_written_through(tmp_path):
    site, outside = tmp_path / "out/example.com", tmp_path / "outside"
    site.mkdir(parents=True)
    outside.mkdir()
    (site / "folder").symlink_to(outside)
    (site / "link.md").symlink_to(outside / "target")
    (site / "mine.md").write_text("Mine")
    tally = markdown_folder.write(map(row, ["/folder/a", "/link", "/mine", "/free"]), str(site.parent))
    assert (tally.written, len(tally.blocked)) == (1, 3)
    assert (files(outside), (site / "mine.md").read_text()) == ([], "Mine")


def test_the_command_follows_the_filters_and_counts_failures(library, cli, tmp_path):
    export = ("export", "--format", "markdown", "-o", tmp_path / "out")
    said = cli(*export).stderr
    assert "1 page failed (damaged 1)" in said
    assert "Wrote 4 files" in said
    assert "(4 unchanged, 0 removed)" in cli(*export, "--since", "1h").stderr
    cli(*export, "--language", "de")
    assert files(tmp_path / "out") == ["example.com/de.md"]
    (tmp_path / "out/example.com/story.md").write_text("Mine")
    assert "such as example.com/story.md" in cli(*export, status=1).stderr
    assert "1 page failed (damaged 1)" in cli("analyse").stderr


@pytest.mark.parametrize(
    "words",
    [
        "export -o out.md",
        "export --format markdown",
        "export --format markdown -o out.md",
        "export --format markdown -o out --text",
        "export --format markdown -o out --chunks",
        "export --chunks 0",
        "export --chunks --links",
        "crawl --markdown out.md",
    ],
)
def test_what_cannot_be_written_is_refused(library, cli, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    cli(*words.split(), status=2)
    assert not list(tmp_path.iterdir())


def test_the_readme_goes_from_a_url_to_a_folder(serve, opic, tmp_path):
    site = serve({"/": article("Home", 1).decode(), "/story": article("Story", 2).decode()})
    line = re.search(r"^\$ (opic crawl \S+ --markdown .*)", (ROOT / "README.md").read_text(), re.MULTILINE)[1]
    _, command, _, *flags = shlex.split(line, comments=True)
    opic.run(command, site.url, *flags, store=None, cwd=tmp_path)
    [story] = (tmp_path / flags[1]).glob("*/story.md")
    assert "\n# Story\n" in story.read_text()
    assert story.with_name("index.md").exists()
