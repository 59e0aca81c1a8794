"""The training loop of one run: pure, with no I/O, and open to `jit`, `vmap` and `scan`."""

import functools
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.agents import AgentState
from jaxrl.core import spaces
from jaxrl.core.randomness import Stream, root_of, stream_keys
from jaxrl.core.types import PyTree, Transition
from jaxrl.evaluation import Score, score, team_reward
from jaxrl.experiment import Experiment
from jaxrl.replay import ReplayState


class Episodes(NamedTuple):
    """The episode under way in each environment."""

    world: PyTree
    obs: PyTree
    noise: PyTree
    earned: Array


class LoopState(NamedTuple):
    """All that a run carries, except its clock: that stays outside, so that `vmap` leaves it unbatched."""

    root: Array
    agent: AgentState
    replay: ReplayState
    episodes: Episodes


class Totals(NamedTuple):
    """Sums over a stretch of training. Those of successive stretches add up."""

    acting: dict[str, Array]  # episodes ended, their return, terminations and rewarding steps
    tally: dict[str, Array]  # the environment's own counts
    learning: dict[str, Array]  # the agent's metrics


_Carry: TypeAlias = tuple[LoopState, Totals]


def init(experiment: Experiment, key: Array) -> LoopState:
    """The state of a run before its first step. `jaxrl.train` passes `jax.random.key(seed)`."""
    root, env_spaces = root_of(key), (experiment.env.observation_space, experiment.env.action_space)
    agent = experiment.agent.init(stream_keys(root, Stream.WEIGHTS, 0), *env_spaces)
    capacity = min(experiment.replay.capacity, experiment.total_steps)
    replay = experiment.replay.replace(capacity=capacity).init(*env_spaces, experiment.num_envs)
    return LoopState(root, agent, replay, _new_episodes(experiment, root, agent, 0))


def advance(experiment: Experiment, state: LoopState, start: ArrayLike, stop: ArrayLike) -> tuple[LoopState, Totals]:
    """Train from environment step `start`, where the last call stopped, to `stop`.

    Both are rounded up to a multiple of `num_envs`. Under `vmap`, pass them with `in_axes=None`.
    """
    first, last = (-(-jnp.asarray(step, jnp.int32) // experiment.num_envs) for step in (start, stop))
    # The clock gives the replay's write position, which must stay unbatched too.
    state = state._replace(replay=state.replay.replace(added=first * experiment.num_envs))
    carry = state, _no_totals(experiment, state)
    if experiment.warmup:
        warm = jnp.clip(experiment.warmup // experiment.num_envs, first, last)
        carry, first = jax.lax.fori_loop(first, warm, functools.partial(_act, experiment, False), carry), warm
    return jax.lax.fori_loop(first, last, functools.partial(_act_and_learn, experiment), carry)


def run(experiment: Experiment, key: Array) -> tuple[LoopState, Score]:
    """A whole run: its last state, and its score at each of `experiment.evaluation_steps`."""

    def stage(state: LoopState, plan: Array) -> tuple[LoopState, Score]:
        start, stop, episodes = plan
        state, _ = advance(experiment, state, start, stop)
        return state, score(experiment, state.agent, state.root, episodes)

    return jax.lax.scan(stage, init(experiment, key), jnp.array(experiment.stages, jnp.int32))


def _act_and_learn(experiment: Experiment, tick: Array, carry: _Carry) -> _Carry:
    carry = _act(experiment, True, tick, carry)
    made = experiment.updates_after(tick * experiment.num_envs)
    rounds, uneven = divmod(experiment.num_envs, experiment.train_every)
    if uneven:
        due = experiment.updates_after((tick + 1) * experiment.num_envs) - made
    elif (due := rounds * experiment.updates_per_train) == 1:
        return _learn(experiment, made, carry)
    return jax.lax.fori_loop(0, due, lambda index, carry: _learn(experiment, made + jnp.int32(index), carry), carry)


def _act(experiment: Experiment, follow_agent: bool, tick: ArrayLike, carry: _Carry) -> _Carry:
    """Step every environment once, at random unless `follow_agent`, and store what happened."""
    (state, totals), env, agent = carry, experiment.env, experiment.agent
    step, before = tick * experiment.num_envs, state.episodes
    key = stream_keys(state.root, Stream.EXPLORE, step)
    if follow_agent:
        action, noise = agent.explore(key, state.agent, before.obs, step, before.noise)
    else:
        action, noise = spaces.sample(key, state.agent.action_space, (experiment.num_envs,)), before.noise
    keys = stream_keys(state.root, Stream.STEP, step + jnp.arange(experiment.num_envs))
    world, outcome = jax.vmap(env.step)(keys, before.world, action)

    reward = jax.vmap(jnp.add)(outcome.reward, jax.vmap(env.shaping, (0, 0, None))(before.world, world, agent.gamma))
    transition = Transition(before.obs, action, reward, outcome.obs, outcome.terminated, outcome.truncated)
    after = Episodes(world, outcome.obs, noise, before.earned + team_reward(outcome))
    acting = {
        "episodes": outcome.done,
        "return": jnp.where(outcome.done, after.earned, 0.0),
        "terminations": outcome.terminated,
        "rewarding": team_reward(outcome) > 0,
    }
    totals = totals._replace(acting=_add(totals.acting, acting), tally=_add(totals.tally, jax.vmap(env.tally)(world)))
    episodes = _restart(experiment, state, after, outcome.done, step + experiment.num_envs)
    return state._replace(replay=experiment.replay.add(state.replay, transition), episodes=episodes), totals


def _restart(experiment: Experiment, state: LoopState, episodes: Episodes, done: Array, step: ArrayLike) -> Episodes:
    def begin_again(carry: tuple[Array, Episodes]) -> tuple[Array, Episodes]:
        def choose(new: Array, old: Array) -> Array:
            return jnp.where(done.reshape(-1, *(1,) * (old.ndim - 1)), new, old)

        # Unless it depends on the carry, XLA moves this work out of the loop and does it at every step.
        fresh = _new_episodes(experiment, jnp.where(carry[0], state.root, 0), state.agent, step)
        return jnp.zeros((), bool), jax.tree.map(choose, fresh, carry[1])

    # Under `vmap` a `cond` would make new episodes at every step. This loop runs once if any run needs one.
    return jax.lax.while_loop(lambda carry: carry[0], begin_again, (done.any(), episodes))[1]


def _new_episodes(experiment: Experiment, root: Array, agent: AgentState, step: ArrayLike) -> Episodes:
    keys = stream_keys(root, Stream.RESET, step + jnp.arange(experiment.num_envs))
    progress = jnp.asarray(step, jnp.float32) / experiment.total_steps
    world, obs = jax.vmap(experiment.env.training_reset, (0, None))(keys, progress)
    noise = experiment.agent.init_noise(agent, (experiment.num_envs,))
    return Episodes(world, obs, noise, jnp.zeros(experiment.num_envs, jnp.float32))


def _learn(experiment: Experiment, count: ArrayLike, carry: _Carry) -> _Carry:
    """Make update number `count`."""
    (state, totals), replay = carry, experiment.replay
    agent = experiment.agent.for_run_of(experiment.updates_after(experiment.total_steps))
    key = stream_keys(state.root, Stream.SAMPLE, count)
    batch, rows = replay.sample(key, state.replay, experiment.batch_size, agent.gamma)
    learned, info = agent.update(stream_keys(state.root, Stream.UPDATE, count), state.agent, batch, count)
    state = state._replace(agent=learned, replay=replay.update_priorities(state.replay, rows, info.td_error))
    metrics = {name: jnp.reshape(value, 1) for name, value in info.metrics.items()}
    return state, totals._replace(learning=_add(totals.learning, metrics))


def _add(sums: dict[str, Array], rows: dict[str, Array]) -> dict[str, Array]:
    """Add the rows of each entry to its sum, which starts at 0."""
    return {name: sums.get(name, 0) + value.sum(axis=0) for name, value in rows.items()}


def _no_totals(experiment: Experiment, state: LoopState) -> Totals:
    _, shapes = jax.eval_shape(lambda: _learn(experiment, 0, _act(experiment, False, 0, (state, Totals({}, {}, {})))))
    return jax.tree.map(jnp.zeros_like, shapes)
