import shutil

import pytest

from crawler.cli import main
from tests.cli.stores import build_sample
from tests.support.product import Result


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return build_sample(tmp_path_factory.mktemp("sample") / "store")


@pytest.fixture
def store(sample, opic):
    """A copy of the sample, where both `cli` and `opic` look."""
    shutil.copytree(sample, opic.store)
    return opic.store


@pytest.fixture
def cli(opic, capfdbinary, monkeypatch):
    """Run a command in this process, which is much quicker than starting one."""
    monkeypatch.setenv("OPIC_STORE", str(opic.store))

    def run(*words, status=0):
        found = main([str(word) for word in words])
        out, err = capfdbinary.readouterr()
        assert found == status, err
        return Result(found, out, err.decode())

    return run
