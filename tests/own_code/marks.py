import os
from pathlib import Path


def first_to(deed):
    """True in only one of all the processes that ask."""
    try:
        Path(os.environ["TEST_MARKS"], deed).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
