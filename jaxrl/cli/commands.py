"""What each command does."""

import os
from argparse import Namespace
from pathlib import Path

import jax

import jaxrl
from jaxrl.cli import arguments
from jaxrl.config import imported
from jaxrl.descriptions import describe, fingerprint
from jaxrl.errors import JaxrlError
from jaxrl.presets import PRESETS
from jaxrl.reporting.summary import format_table
from jaxrl.running import hardware
from jaxrl.running.forecast import forecast


def run(args: Namespace) -> None:
    if getattr(args, "help", False):
        print(f"\nsettings:\n{arguments.settings_table(arguments.config_of(args).experiment)}")
        return
    _cache_compiles()
    _COMMANDS[args.command](args)


def _cache_compiles() -> None:
    """Keep compiled programs between commands, unless the user has set up JAX's cache or turned it off."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if jax.config.values["jax_compilation_cache_dir"] is None and os.access(
        home if home.exists() else home.parent, os.W_OK
    ):
        jax.config.update("jax_compilation_cache_dir", str(home / "jaxrl"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_compilation_cache_max_size", 2**30)


def _train(args: Namespace) -> None:
    config = arguments.config_of(args)
    sweep, seeds = arguments.sweep_of(args, config), arguments.seeds_of(args.seeds)
    if args.command == "sweep" and not sweep:
        raise JaxrlError("there is nothing to sweep; add --over PATH VALUE..., or a [sweep] table to the file")
    out = args.out or _default_folder(args, [config.experiment, sweep, args.seeds, args.tile, str(args.init)])
    options = {"sweep": sweep, "out": out, "tile": args.tile, "workers": args.workers}
    if args.dry_run:
        print(forecast(config.experiment, seeds, **options))
        return
    results = jaxrl.train(config.experiment, seeds, **options, init=args.init, shard=args.shard, progress=args.progress)
    pictures = ["curves.png"] * (len(results) > 0)
    if not sweep and not results.missing and results.grades and "visits" in results.tallies:
        jaxrl.plot_maze(results, out / "maze.png")
        pictures.append("maze.png")
    if (share := hardware.find_shard(args.shard)).total > 1:
        print(f"Shard {share.rank}/{share.total} is done.")
    print(results.summary())
    print(f"Saved in {out}" + f", with {' and '.join(pictures)}" * bool(pictures))


def _tune(args: Namespace) -> None:
    config = arguments.config_of(args)
    space = arguments.space_of(args, config)
    options = {name: getattr(args, name) for name in ("seeds", "batch", "grid", "objective")}
    out = args.out or _default_folder(args, [config.experiment, repr(space), options])
    more = {"trials": args.trials, "final_seeds": args.final_seeds, "progress": args.progress}
    print(jaxrl.tune(config.experiment, space, **options, **more, out=out))
    print(
        f"Saved in {out}" + f"; train the winner with: jaxrl train {out / 'best.toml'}" * (out / "best.toml").exists()
    )


def _default_folder(args: Namespace, request: list[object]) -> Path:
    """The same command finds the same folder, and so resumes; another command never collides with it."""
    name = Path(args.maze or args.source or "experiment").stem.replace(":", "-")
    return Path("runs", f"{name}-{fingerprint(describe(request))}")


def _load(folder: Path, args: Namespace) -> jaxrl.Results:
    return jaxrl.load(folder, using=list(map(imported, args.using)))


def _compare(args: Namespace) -> None:
    comparison = jaxrl.compare(args.folder, args.baseline, args.metric)
    print(comparison)
    if args.out:
        comparison.plot(args.out)


def _diagnose(args: Namespace) -> None:
    if args.source and (Path(args.source).is_dir() or ("/" in args.source and not args.source.endswith(".toml"))):
        if args.settings:
            raise JaxrlError("settings apply to an experiment, not to a run folder")
        results = _load(args.source, args)
        print(jaxrl.diagnose(results, args.maze and arguments.other_map(results.experiment, args.maze)))
    else:
        print(jaxrl.diagnose(arguments.config_of(args).experiment))


def _report(args: Namespace) -> None:
    out = args.out or args.folder / "report.html"
    jaxrl.report(_load(args.folder, args), out, title=args.folder.resolve().name)
    print(f"Saved {out}")


def _play(args: Namespace) -> None:
    out = args.out or args.folder / "episode.gif"
    earned = jaxrl.play(_load(args.folder, args), out, args.run, args.which, args.episode)
    print(f"Saved {out}, an episode with a return of {earned:.4g}")


def _export(args: Namespace) -> None:
    names = {"csv": "curves.csv", "tensorboard": "tensorboard", "policy": "policy.jax"}
    out, policy = args.out or args.folder / names[args.format], (args.run, args.which) * (args.format == "policy")
    getattr(jaxrl, f"export_{args.format}")(_load(args.folder, args), out, *policy)
    print(f"Saved {out}")


def _presets(args: Namespace) -> None:
    print(format_table([[name, make.__doc__ or ""] for name, make in PRESETS.items()]))


_COMMANDS = {
    "train": _train,
    "sweep": _train,
    "tune": _tune,
    "compare": _compare,
    "diagnose": _diagnose,
    "report": _report,
    "play": _play,
    "export": _export,
    "presets": _presets,
}
