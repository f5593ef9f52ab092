import pytest

from tests.frontier.rig import BACK_ENDS


@pytest.fixture(params=BACK_ENDS)
def rig(request, tmp_path):
    with BACK_ENDS[request.param](tmp_path) as rig:
        yield rig
