import gc
import os
import tracemalloc

import pytest

from fedclip.runs.simulation import NO_OUTSIDE_CALLS
from tests.helpers import SHARED, make_numbered_set


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    os.environ.update(NO_OUTSIDE_CALLS, FEDCLIP_CACHE=str(tmp_path_factory.mktemp("cache")), HF_HUB_OFFLINE="1")


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real data in ../shared/data is not here")
    return SHARED


@pytest.fixture(scope="session")
def numbered(tmp_path_factory):
    """A recipe on videos whose pixels spell their frame number."""
    return make_numbered_set(tmp_path_factory.mktemp("numbered"))


@pytest.fixture
def most_bytes():
    """Says the most memory that has been held at once, with Python's cycle collector left to those who call it."""
    gc.disable()
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    gc.enable()


@pytest.fixture
def flower_identity():
    """Outside a Flower run, a message cannot be made until the process has been given an identity."""
    from flwr.supercore.task_identity import TaskIdentity

    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
