import re
import subprocess
import sys

import pytest

from crawler.api import OpicError, open_store
from tests.cli.stores import BINARY, A
from tests.export.conftest import SITE, article
from tests.support.product import ROOT


def test_the_documented_examples(library, tmp_path):
    (tmp_path / "crawl-data").symlink_to(library)
    reading = (ROOT / "docs/python-api.md").read_text().partition("## Reading")[2]
    examples = re.findall(r"```python\n(.*?)```", reading, re.DOTALL)
    check = "import sys\nassert 'scrapy' not in sys.modules"
    (tmp_path / "examples.py").write_text("\n".join([*examples, check]))
    result = subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, capture_output=True, text=True)
    lines = result.stdout.splitlines()
    assert (result.returncode, result.stderr, len(lines)) == (0, "", 7)
    assert lines[0].startswith(f"{SITE}/ Home ('")
    assert lines[-1] == "Counter({'damaged': 1})"
    assert lines[-2] == f"200 2023-11-14 22:13:20+00:00 {len(article('Home', 1))}"


def test_pages_are_those_of_the_export(cli, store):
    with open_store(store) as reader:
        assert [page.url for page in reader.pages()] == [row["url"] for row in cli("export").json_lines()]
        assert [page.text for page in reader.pages(top=2)] == [None, None]
        assert reader.page("HTTP://A.test/binary#part").body() == BINARY
        assert reader.page(f"{A}/copy", text=True).title == "Home"
        assert (reader.page(f"{A}/old").redirect_to, reader.page(f"{A}/old").body()) == (f"{A}/hub", None)
        assert reader.page(f"{A}/unknown") is None and reader.page("nonsense") is None


def test_misuse(store, tmp_path):
    with pytest.raises(OpicError, match="no store"):
        open_store(tmp_path)
    with open_store(store) as reader:
        with pytest.raises(ValueError, match="negative"):
            reader.pages(top=-1)
        page = next(pages := reader.pages())
    for use in page.body, pages.__next__, lambda: reader.page(A):
        with pytest.raises(ValueError, match="closed"):
            use()
