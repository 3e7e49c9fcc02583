import sys

import pytest
from support.sorting import Sorting


@pytest.fixture
def sorting(folder, server):
    yield Sorting(folder, server)
    sys.modules.pop("scorers", None)
