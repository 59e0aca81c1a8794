"""The acting half of the loop: choose actions, step the environments, and begin new episodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.agents import AgentState
from jaxrl.core import spaces
from jaxrl.core.randomness import Stream, stream_keys
from jaxrl.core.types import PyTree, Transition
from jaxrl.kernels.control import rarely
from jaxrl.training.evaluation import team_reward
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
    if at_random:
        action, noise = spaces.sample(key, agent.action_space, (experiment.num_envs,)), before.noise
    else:
        action, noise = experiment.agent.explore(key, agent, before.obs, step, before.noise)
    keys = stream_keys(root, Stream.STEP, step + jnp.arange(experiment.num_envs))
    world, outcome = jax.vmap(env.step)(keys, before.world, action)

    shaping = jax.vmap(env.shaping, (0, 0, None))(before.world, world, experiment.agent.gamma)
    reward = jax.vmap(jnp.add)(outcome.reward, shaping)
    transition = Transition(before.obs, action, reward, outcome.obs, outcome.terminated, outcome.truncated)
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

    return Tick(rarely(outcome.done.any(), restart, root, after), transition, counts, jax.vmap(env.tally)(world))
