import pytest
from support.morning import Inbox


@pytest.fixture
def inbox(folder, server):
    return Inbox(folder, server)
