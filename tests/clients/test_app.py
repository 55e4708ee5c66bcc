import re

import pytest
from flwr.app import ConfigRecord, Context, Message, RecordDict

import fedclip
from clients.app import app
from fedclip.runs.bundle import stage_bundle
from fedclip.runs.prepare import prepare
from tests.helpers import ROOT, configured


@pytest.mark.parametrize("kind", ["query.join", "query.setup"])
def test_another_version_is_refused_by_name(flower_identity, kind):
    message = Message(RecordDict({"config": ConfigRecord({"version": "9.9"})}), 7, kind)
    with pytest.raises(
        RuntimeError, match=re.escape(f"the node has fedclip {fedclip.__version__}, but the server has 9.9")
    ):
        app(message, Context(1, 7, {}, RecordDict(), {}))


def test_the_bundle_carries_the_users_modules_and_not_fedclip(numbered, tmp_path):
    prepare(config := configured(numbered))
    stage_bundle(tmp_path, [config])
    names = {path.name for path in tmp_path.iterdir()}
    assert names - {"rules.py"} == {"server", "clients", "pyproject.toml", "nets.py", "marks.py"}


def test_the_three_packages_keep_to_their_imports():
    for package, barred in {"server": "clients", "clients": "server", "fedclip": "server|clients"}.items():
        for file in (ROOT / package).rglob("*.py"):
            assert not re.search(rf"^\s*(from|import) ({barred})\b", file.read_text(), re.MULTILINE), file
