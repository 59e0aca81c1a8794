"""Experiments as text: TOML files, and settings as the command line spells them."""

import ast
import dataclasses
import importlib
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from jaxrl import catalog
from jaxrl.agents import DDPG, DQN, MADDPG, Agent, HybridDDPG
from jaxrl.agents.noise import Noise
from jaxrl.core import spaces
from jaxrl.core.component import Component, list_settings
from jaxrl.descriptions import describe, rebuild
from jaxrl.envs import Environment, Gymnax
from jaxrl.errors import JaxrlError, unknown
from jaxrl.experiment import Experiment
from jaxrl.presets import PRESETS, preset
from jaxrl.replay import Replay
from jaxrl.running import files

_PART_KINDS: dict[str, type[Component]] = {"env": Environment, "agent": Agent, "replay": Replay, "agent.noise": Noise}
_DEFAULT_AGENTS = {"discrete": DQN, "continuous": DDPG, "hybrid": HybridDDPG, "multi-agent": MADDPG}
_DEFAULT_STEPS = 100_000


@dataclasses.dataclass(frozen=True)
class Config:
    """An experiment, with what a file's `sweep` and `tune` tables give by dotted path."""

    experiment: Experiment
    sweep: dict[str, Any] | list[dict[str, Any]]
    tune: dict[str, Any]


def read_config(
    source: str | Path | None, changes: Mapping[str, Any] | None = None, maze: Path | None = None
) -> Config:
    """The experiment that a TOML file, a preset or an environment's name gives, with `changes` on top."""
    changes, name = dict(changes or {}), str(source or "")
    if not name.lower().endswith(".toml"):
        if name and name not in PRESETS:
            try:
                changes = {"env": resolve("env", name)} | changes
            except JaxrlError as error:
                raise error if name[:1].isupper() or ":" in name else unknown("preset", name, PRESETS) from None
        return Config(_build(name if name in PRESETS else None, changes, maze), {}, {})
    try:
        table = tomllib.loads(Path(name).read_text(encoding="utf-8-sig"))
        sweep, tune = table.pop("sweep", None), table.pop("tune", {})
        if sweep is not None and not sweep:
            raise JaxrlError("the sweep is empty")
        base, own_maze = table.pop("preset", None), table.pop("maze", None)
        settings = _dotted(table)
        # A part named by a flag replaces the file's, settings and all.
        kept = {
            path: value for path, value in settings.items() if not any(path.startswith(f"{new}.") for new in changes)
        }
        if any(":" in str(settings.get(path, "")) for path in _PART_KINDS):
            raise JaxrlError("a file cannot name code to import; give module:Class as a flag")
        experiment = _build(base, kept | changes, maze or (own_maze and Path(name).parent / str(own_maze)))
        sweep = list(map(_dotted, sweep)) if isinstance(sweep, list) else _dotted(sweep or {})
        return Config(experiment, sweep, _dotted(tune))
    except OSError as error:
        raise JaxrlError(f"cannot read {name}: {error.strerror}") from None
    except (JaxrlError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise JaxrlError(f"{name}: {error}") from None


def read_experiment(path: str | Path) -> Experiment:
    """The experiment in a TOML file."""
    return read_config(path).experiment


def write_toml(experiment: Experiment, path: Path) -> None:
    """Write every setting, so that the file means the same if a default changes."""
    table: dict[str, Any] = {}
    for dotted, value in _as_text(experiment).items():
        *parents, name = f"{dotted}.type".split(".") if dotted in _PART_KINDS else dotted.split(".")
        inner = table
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[name] = value
    with files.replacing(path) as file:
        tomli_w.dump(table, file)


def as_flags(experiment: Experiment) -> list[str]:
    """Flags for `jaxrl train` that give this experiment: its parts, and what differs from their defaults."""
    settings = _as_text(experiment)
    parts = {path: settings[path] for path in _PART_KINDS if path in settings}
    defaults = _as_text(_build(None, parts, None))
    chosen = parts | {path: value for path, value in settings.items() if value != defaults.get(path) or path == "steps"}
    return [word for path, value in chosen.items() for word in (flag_of(path), spell(value))]


def flag_of(path: str) -> str:
    return f"--{path.replace('_', '-')}"


def spell(value: Any) -> str:
    """A described value as one word that `parse` reads back."""
    return str(value).lower() if isinstance(value, bool) else str(value).replace(" ", "")


def parse(word: str) -> Any:
    """A number, a truth value, a list such as `64,64`, or else the word itself."""
    try:
        return ast.literal_eval(word.capitalize() if word.lower() in ("true", "false") else word)
    except (ValueError, SyntaxError, TypeError):
        return word


def resolve(path: str, value: Any) -> Any:
    """The part or optimizer that `value` names, where `path` takes one; any other value unchanged."""
    if isinstance(value, str) and path in _PART_KINDS:
        return _own_part(value) if ":" in value else catalog.part_named(value, _PART_KINDS[path])
    if isinstance(value, str) and path == "agent.optimizer":
        if value not in catalog.OPTIMIZERS:
            raise unknown("optimizer", value, catalog.OPTIMIZERS)
        return catalog.OPTIMIZERS[value]
    return value


def _build(base: str | None, changes: Mapping[str, Any], maze: Path | None) -> Experiment:
    changes = {path: resolve(path, value) for path, value in changes.items()}
    if base is not None or maze is not None:
        return preset("maze" if base is None else str(base), changes, maze=maze)
    if not isinstance(changes.get("env"), Environment):
        raise JaxrlError("name a preset, a TOML file or an environment; `jaxrl presets` lists the presets")
    kind = spaces.action_kind(spaces.as_space(changes["env"].action_space))
    return Experiment(changes["env"], _DEFAULT_AGENTS[kind or "discrete"](), _DEFAULT_STEPS).override(changes)


def imported(name: str) -> Any:
    """`module:name`, from the working directory or an installed package, or `path/file.py:name`."""
    module, _, attribute = name.rpartition(":")
    folder, module = (Path(module).parent, Path(module).stem) if module.endswith(".py") else (Path(), module)
    sys.path.append(str(folder.resolve()))
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise JaxrlError(f"cannot import {name} as MODULE:CLASS: {error}") from None
    finally:
        sys.path.pop()


def _own_part(name: str) -> Any:
    found = imported(name)
    found = found() if callable(found) else found
    return Gymnax(found) if hasattr(found, "default_params") else found


def _dotted(table: Any, prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted paths. A table's `type` names the part itself, and a range stays whole."""
    if not isinstance(table, dict):
        raise JaxrlError(f"expected a table of settings, not {table!r}")
    found: dict[str, Any] = {}
    for name, value in table.items():
        path = prefix + name.replace("-", "_")
        is_table = isinstance(value, dict) and not {"low", "high"} & set(value)
        found |= _dotted(value, f"{path}.") if is_table else {path.removesuffix(".type"): value}
    return found


def _as_text(experiment: Experiment) -> dict[str, Any]:
    rebuild(describe(experiment))  # refuses the user's own classes, which text cannot hold
    found: dict[str, Any] = {}
    for path, (value, _) in list_settings(experiment).items():
        described = describe(value)
        if isinstance(value, Component):
            found[path] = value.env if isinstance(value, Gymnax) else type(value).__name__
        elif path not in ("env.env", "env.params"):
            found[path] = next(iter(described.values())) if isinstance(described, dict) else described
    return {path: "none" if value is None else value for path, value in found.items()}
