import shutil

import pytest

from tests.store.crawls import crawl, snapshot


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """What the whole crawl holds."""
    directory = tmp_path_factory.mktemp("finished")
    crawl(directory)
    return snapshot(directory)


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    crawl(directory, 80)
    return directory


@pytest.fixture
def directory(original, tmp_path):
    """A closed store with fetched, duplicate, redirected, failed and queued pages."""
    return shutil.copytree(original, tmp_path / "store")
