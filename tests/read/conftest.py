import pytest

from read.agent import recording


@pytest.fixture
def agent(log_path):
    with recording(log_path) as recorded:
        yield recorded
