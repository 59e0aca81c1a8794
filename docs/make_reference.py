"""Write reference.md from the docstrings and settings of the public names. `make reference` runs this."""

import ast
import dataclasses
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path

import jaxrl
from jaxrl.config.descriptions import brief, describe
from jaxrl.core.component import Component, setting_fields

PAGE = Path(__file__).with_name("reference.md")
SECTIONS = {  # by the part of the package that a name comes from
    "Experiments": ("training.experiment", "config"),
    "Training": ("runner", "results", "search"),
    "Analysis": ("analysis", "stats"),
    "Agents": ("agents",),
    "Environments": ("envs",),
    "Replay": ("replay",),
    "The pure loop": ("training.loop", "kernels"),
    "Spaces, records, losses and errors": ("core",),
}


def public_names() -> dict[str, object]:
    found = {f"jaxrl.{name}": getattr(jaxrl, name) for name in jaxrl.__all__}
    found |= {f"jaxrl.envs.{name}": each for name, each in vars(jaxrl.envs).items() if each not in found.values()}
    found |= {f"jaxrl.loop.{name}": getattr(jaxrl.loop, name) for name in ("init", "advance", "run")}
    return {name: each for name, each in found.items() if inspect.isclass(each) or inspect.isfunction(each)}


def signature(name: str, node: ast.FunctionDef) -> str:
    """From the source, so that it reads the same with any version of Python and JAX."""
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        return name
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{name}({ast.unparse(node.args).removeprefix('self').lstrip(', ')})"


def prose(docstring: str) -> str:
    text, _, arguments = docstring.partition("\nArgs:\n")
    lines = [line.strip().partition(": ") for line in arguments.splitlines()]
    return "\n".join([text, *(f"- `{name}`: {meaning}" for name, _, meaning in lines)]).strip()


def settings_of(part: type, shown: dict[tuple, str]) -> Iterator[str]:
    """A table of the settings, less those that an earlier part has shown."""
    rows, sharers = [], {}
    for field in setting_fields(part):
        default = "required" if field.default is dataclasses.MISSING else f"`{brief(describe(field.default))}`"
        row = f"`{field.name}`", default, field.metadata["help"]
        if row[2] and shown.setdefault(row, part.__name__) != part.__name__:
            sharers.setdefault(shown[row], []).append(row[0])
        elif row[2]:
            rows.append(f"| {' | '.join(row)} |")
    if rows:
        yield "\n".join(["| Setting | Default | Meaning |", "| --- | --- | --- |", *rows])
    if sharers:
        yield " ".join(f"As in `{owner}`: {', '.join(names)}." for owner, names in sharers.items())


def entry(name: str, value: object, shown: dict[tuple, str]) -> Iterator[str]:
    node = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
    yield f"### `{signature(name, node) if isinstance(node, ast.FunctionDef) else name}`"
    yield prose(ast.get_docstring(node))
    if not inspect.isclass(value):
        return
    if issubclass(value, Component):
        yield from settings_of(value, shown)
    elif fields := getattr(value, "_fields", None) or getattr(value, "__dataclass_fields__", None):
        yield f"Fields: {', '.join(f'`{field}`' for field in fields)}."
    members = [each for each in node.body if isinstance(each, ast.FunctionDef) and not each.name.startswith("_")]
    documented = [(signature(each.name, each), ast.get_docstring(each)) for each in members]
    if lines := [f"- `{call}`: {' '.join(text.split())}" for call, text in documented if text]:
        yield "\n".join(lines)


def page() -> str:
    blocks = [
        "# API reference",
        "`make reference` writes this page from the docstrings. Every experiment, agent, environment and replay is "
        'frozen; `replace(gamma=0.9)` and `override({"agent.gamma": 0.9})` give changed copies.',
    ]
    names, shown = public_names(), {}
    for title, homes in SECTIONS.items():
        blocks.append(f"## {title}")
        chosen = [name for name, value in names.items() if value.__module__.removeprefix("jaxrl.").startswith(homes)]
        depth = {name: len(getattr(names[name], "__mro__", range(99))) for name in chosen}  # base classes first
        for name in sorted(chosen, key=lambda name: (depth[name], name)):
            blocks += entry(name, names[name], shown)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
