"""The built-in parts by name, as run folders, files and the command line refer to them."""

from collections.abc import Callable
from typing import Any

import optax

from jaxrl import agents, envs, replay
from jaxrl.core.component import Component
from jaxrl.core.errors import unknown
from jaxrl.training.experiment import Experiment

PARTS: dict[str, type[Component]] = {"Experiment": Experiment} | {
    name: part
    for package in (agents, envs, replay)
    for name, part in vars(package).items()
    if isinstance(part, type) and issubclass(part, Component) and not getattr(part, "__abstractmethods__", None)
}

OPTIMIZERS: dict[str, Callable[..., Any]] = {name: getattr(optax, name) for name in ("adam", "adamw", "rmsprop", "sgd")}

_NICKNAMES = {"ou": "ornsteinuhlenbeck", "uniform": "replay", "prioritized": "prioritizedreplay"}


def part_named(name: str, kind: type[Component]) -> Component:
    """A part with its default settings. Case and hyphens do not matter, and a gymnax name is an environment too."""
    fitting = {title: part for title, part in PARTS.items() if issubclass(part, kind) and part is not envs.Gymnax}
    plain = name.lower().replace("-", "").replace("_", "")
    for title, part in fitting.items():
        if title.lower() == _NICKNAMES.get(plain, plain):
            return part()
    if kind is not envs.Environment:
        raise unknown(kind.__name__.lower(), name, fitting)
    import gymnax

    if name not in gymnax.registered_envs:
        raise unknown("environment", name, [*fitting, *gymnax.registered_envs])
    return envs.Gymnax(name)
