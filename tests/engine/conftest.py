import pytest
from support.engine import Bench


@pytest.fixture
def bench():
    return Bench()
