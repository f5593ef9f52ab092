import pytest


@pytest.fixture
def opic(opic):
    """The commands start as they do for a user, so a missing import shows here."""
    opic.preloaded = False
    return opic
