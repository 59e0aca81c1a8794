"""The acting half of the loop: choose actions, step the environments, and begin new episodes."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.agents import AgentState
from jaxrl.core import masks, spaces
from jaxrl.core.randomness import Stream, stream_keys
from jaxrl.core.types import PyTree, Transition
from jaxrl.envs import faults
from jaxrl.kernels.control import rarely
from jaxrl.training.evaluation import measures_at_end, team_reward
from jaxrl.training.experiment import Experiment


class Episodes(NamedTuple):
    """The episode under way in each environment."""

    world: PyTree
    obs: PyTree
    noise: PyTree
    earned: Array


class Tick(NamedTuple):
    """One step of every environment. All but `episodes` has a row for each."""

    episodes: Episodes
    transition: Transition
    counts: dict[str, Array]
    tally: dict[str, Array]
    measures: dict[str, Array]  # 0 unless the episode ended
    faults: dict[str, Array]


def new_episodes(experiment: Experiment, root: Array, agent: AgentState, step: ArrayLike) -> Episodes:
    keys = stream_keys(root, Stream.RESET, step + jnp.arange(experiment.num_envs))
    progress = jnp.asarray(step, jnp.float32) / experiment.total_steps
    world, obs = jax.vmap(experiment.env.training_reset, (0, None))(keys, progress)
    noise = experiment.agent.init_noise(agent, (experiment.num_envs,))
    return Episodes(world, obs, noise, jnp.zeros(experiment.num_envs, jnp.float32))


def act(
    experiment: Experiment, root: Array, agent: AgentState, before: Episodes, step: ArrayLike, at_random: bool
) -> Tick:
    """Step every environment once, after `step` steps of the run."""
    env, key = experiment.env, stream_keys(root, Stream.EXPLORE, step)
    for_each = functools.partial(jax.vmap, axis_size=experiment.num_envs)  # a world may be empty
    if at_random:
        action, noise = masks.sample(key, agent.action_space, before.obs, (experiment.num_envs,)), before.noise
    else:
        action, noise = experiment.agent.explore(key, agent, before.obs, step, before.noise)
    keys = stream_keys(root, Stream.STEP, step + jnp.arange(experiment.num_envs))
    world, outcome = jax.vmap(env.step)(keys, before.world, action)

    shaping = for_each(lambda old, new: env.shaping(old, new, experiment.agent.gamma))(before.world, world)
    reward = jax.vmap(jnp.add)(outcome.reward, shaping)
    obs, next_obs = (spaces.cast(agent.observation_space, each) for each in (before.obs, outcome.obs))
    stored = spaces.cast(agent.action_space, action)
    transition = Transition(obs, stored, reward, next_obs, outcome.terminated, outcome.truncated)
    after = Episodes(world, outcome.obs, noise, before.earned + team_reward(outcome))
    counts = {
        "episodes": outcome.done,
        "return": jnp.where(outcome.done, after.earned, 0.0),
        "terminations": outcome.terminated,
        "rewarding": team_reward(outcome) > 0,
    }

    def restart(root: Array, episodes: Episodes) -> Episodes:
        def choose(new: Array, old: Array) -> Array:
            return jnp.where(outcome.done.reshape(-1, *(1,) * (old.ndim - 1)), new, old)

        return jax.tree.map(choose, new_episodes(experiment, root, agent, step + experiment.num_envs), episodes)

    episodes = rarely(outcome.done.any(), restart, root, after)
    tally, measures = for_each(env.tally)(world), measures_at_end(env, world, outcome.done)
    return Tick(episodes, transition, counts, tally, measures, faults.in_step(env, before.obs, outcome))
