"""The Flower app that a run sends out: `server`, `clients` and the user's own modules."""

import shutil
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path

import tomli_w

from fedclip.errors import FedclipError
from fedclip.files import app_folder
from fedclip.settings import Config

PACKAGES = ("server", "clients")


def stage_bundle(target: Path, configs: Iterable[Config]) -> None:
    source = app_folder()
    for package in PACKAGES:
        (target / package).mkdir(parents=True)
        for file in (source / package).glob("*.py"):
            shutil.copy(file, target / package)
    for name, file in {name: file for config in configs for name, file in _users_modules(config).items()}.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target / name)
    whole = tomllib.loads((source / "pyproject.toml").read_text(encoding="utf-8"))
    app = {key: value for key, value in whole["tool"]["flwr"]["app"].items() if key != "fab-include"}
    project = {key: whole["project"][key] for key in ("name", "version", "description")}
    (target / "pyproject.toml").write_text(tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}}))


def _users_modules(config: Config) -> dict[Path, Path]:
    """What checking the recipe has imported from its folder, by path from there."""
    named = [name.partition(":")[0] for name in (config.model.name, config.federation.strategy) if ":" in name]
    if config.code is None or not (tops := {name.split(".")[0] for name in named} - {"tsm"}):
        return {}
    if taken := tops.intersection(PACKAGES):
        raise FedclipError(f"rename your module {taken.pop()!r}; fedclip's Flower app has one of that name")
    found = {}
    for name, module in list(sys.modules.items()):
        file, stem = (
            Path(vars(module).get("__file__") or "") if module else Path(),
            config.code.joinpath(*name.split(".")),
        )
        if name.split(".")[0] not in ("fedclip", *PACKAGES) and file in (stem.with_suffix(".py"), stem / "__init__.py"):
            found[file.relative_to(config.code)] = file
    return found
