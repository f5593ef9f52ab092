import pytest

from tests.stock_spider.projects import Project


@pytest.fixture
def project(opic, tmp_path):
    return Project(opic, tmp_path)
