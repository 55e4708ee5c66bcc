"""Loading, checking and saving recipes."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

import tomli_w

from fedclip.errors import FedclipError, suggest
from fedclip.files import app_folder, read_text
from fedclip.schema import from_plain, keys_of, to_plain
from fedclip.settings import Config

Overrides = Iterable[str] | Mapping[str, Any]


def load_config(path: str | os.PathLike[str], overrides: Overrides = ()) -> Config:
    """Read a recipe file, a run folder's recipe or a shipped recipe.

    `overrides` holds `KEY=VALUE` strings or maps dotted keys to values. Its paths start from the working directory.
    """
    file = _find(Path(path))
    try:
        values = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise FedclipError(f"{file} is not valid TOML: {error}") from None
    code = Path.cwd() if file.parent == app_folder() / "configs" else file.parent.absolute()
    config = from_plain(Config, {"name": file.stem, "code": code, **values}, base=file.parent)
    return override(config, overrides)


def override(config: Config, overrides: Overrides = ()) -> Config:
    """A checked copy of `config` with some keys changed."""
    values = to_plain(config)
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(parse_override, overrides)
    for key, value in pairs:
        *sections, name = key.split(".")
        table = values
        for section in sections:
            inner = table.get(section)
            table[section] = dict(inner) if isinstance(inner, dict) else {}
            table = table[section]
        table[name] = value
    config = from_plain(Config, values)
    _check_together(config)
    return config


def parse_override(text: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. The value is TOML, or else a bare word."""
    key, equals, word = (part.strip() for part in text.partition("="))
    if not equals:
        raise FedclipError(f"expected KEY=VALUE, such as train.epochs=10, not {text!r}")
    try:
        value = tomllib.loads(f"value = {word}")["value"]
    except tomllib.TOMLDecodeError:
        return key, word
    hint = keys_of(Config).get(key)
    wants_text = {str, Path} & set(
        get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    )  # a folder may be called 2024
    return key, word if wants_text and not isinstance(value, str | bool) else value


def flat_settings(config: Config) -> dict[str, Any]:
    """The sections' keys that are set, as `section.key`."""
    sections = {name: keys for name, keys in to_plain(config).items() if isinstance(keys, dict)}
    return {f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()}


def dump_config(config: Config) -> str:
    return tomli_w.dumps(to_plain(config))


def _find(path: Path) -> Path:
    recipes = {file.stem: file for file in sorted((app_folder() / "configs").glob("*.toml"))}
    if path.is_file():
        return path
    if (path / "config.toml").is_file():
        return path / "config.toml"
    if str(path) in recipes:
        return recipes[str(path)]
    raise FedclipError(f"{path} is neither a file nor a shipped recipe; {suggest(str(path), recipes)}")


def _check_together(config: Config) -> None:
    clips, train, federation = config.clips, config.train, config.federation
    count = federation.clients
    if train.batch_size < count:
        raise FedclipError(
            f"train.batch_size is {train.batch_size}, fewer clips than the {count} of federation.clients; "
            "raise the one or lower the other"
        )
    if federation.min_clients > count:
        raise FedclipError(f"federation.min_clients is {federation.min_clients}, above federation.clients ({count})")
    if isinstance(federation.alpha, list) and len(federation.alpha) != count:
        raise FedclipError(f"federation.alpha has {len(federation.alpha)} values; give one, or {count}: one per client")
    if federation.strategy == "mean" and federation.strategy_args:
        raise FedclipError("federation.strategy_args is set, but the strategy 'mean' takes no arguments")
    if train.schedule == "restarts" and not train.cycles:
        raise FedclipError('train.schedule = "restarts" needs train.cycles, such as [100, 200, 300]')
    if clips.scale is not None and (len(clips.scale) != 2 or clips.scale[0] > clips.scale[1]):
        raise FedclipError(f"clips.scale must be [lowest, highest], such as [1.0, 1.1], not {clips.scale}")
    if any(len(pair) != 2 for pair in clips.mirror_swap):
        raise FedclipError('clips.mirror_swap must list pairs, such as [["swipe left", "swipe right"]]')
    if isinstance(config.data.background, str) and not config.data.background.strip():
        raise FedclipError("data.background must be a class name or false, not empty text")
