import pytest

from tests.support.needs import need_program


@pytest.fixture
def chromium():
    return need_program("chromium", "chromium")
