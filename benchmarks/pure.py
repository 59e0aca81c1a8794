"""The pure functions for one seed: under a user's own `jit`, and called one by one from a Python loop."""

import argparse
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp

import jaxrl
from jaxrl.agents.rollouts import RolloutAgent

sys.path.append(str(Path(__file__).with_name("contenders")))
from run_jaxrl import experiment_for
from workloads import WORKLOADS

KEY = jax.random.key(0)


def rate(function, steps: int) -> float:
    """The best of three calls, after one that compiles."""
    times = []
    for _ in range(4):
        began = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - began)
    return steps / min(times[1:])


def python_loop(experiment: jaxrl.Experiment):
    """Jitted calls that explore, store and update. The same transition stands in for an environment."""
    agent, env, replay, count = experiment.agent, experiment.env, experiment.replay, experiment.num_envs
    spaces = env.observation_space, env.action_space
    obs, flags = jax.vmap(env.reset)(jax.random.split(KEY, count))[1], jnp.zeros(count, bool)
    reward, add = jnp.ones(count), jax.jit(replay.add, donate_argnums=0)
    explore = jax.jit(lambda state, obs, step: agent.explore(jax.random.fold_in(KEY, step), state, obs, step)[0])

    @jax.jit
    def learn(state, memory, step):
        sample_key, update_key = jax.random.split(jax.random.fold_in(KEY, step))
        if isinstance(agent, RolloutAgent):
            batch = jax.tree.map(lambda *rows: jnp.stack(rows), *memory)
        else:
            batch = replay.sample(sample_key, memory, experiment.batch_size).batch
        return agent.update(update_key, state, batch, step // experiment.update_period)[0]

    first = jax.jit(lambda: agent.init(KEY, *spaces))()

    def loop():
        state, memory, rollout = first, replay.init(*spaces, count), []
        for step in range(0, experiment.steps, count):
            transition = jaxrl.Transition(obs, explore(state, obs, step), reward, obs, flags, flags)
            if not isinstance(agent, RolloutAgent):
                memory = add(memory, transition)
                state = learn(state, memory, step)
            elif len(rollout := [*rollout, transition]) == agent.rollout_steps:
                state, rollout = learn(state, rollout, step), []
        return state

    return loop


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["dqn", "td3", "sac", "ppo", "pqn"])
    for name in parser.parse_args().workloads:
        experiment = experiment_for(WORKLOADS[name], 4 * WORKLOADS[name].steps)
        run = jax.jit(jaxrl.loop.run)
        cases = {
            "jaxrl.train": lambda experiment=experiment: jaxrl.train(experiment, progress=False).returns,
            "own jit": lambda experiment=experiment, run=run: run(experiment, KEY),
            "Python loop": python_loop(experiment),
        }
        print(
            f"{name}:",
            ", ".join(f"{case} {rate(each, experiment.steps):,.0f}" for case, each in cases.items()),
            flush=True,
        )


if __name__ == "__main__":
    main()
