"""Tiny environments and agents whose right answers are known, and helpers that several test files share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl import (
    Agent,
    AgentState,
    Box,
    Discrete,
    Environment,
    HybridAction,
    MultiBinary,
    MultiDiscrete,
    Outcome,
    UpdateInfo,
    loop,
    setting,
)
from jaxrl.core import spaces

KEY = jax.random.key(0)


class Counter(Environment):
    """Observes its own clock and pays 1 a step. The limit truncates, or if `terminates`, ends the episode."""

    limit: int = setting(3)
    terminates: bool = setting(False)
    observation_space = Box(0, 100, (1,))
    action_space = Discrete(2)

    def observe(self, time):
        return time[None].astype(jnp.float32)

    def pay(self, action):
        return jnp.ones(spaces.reward_shape(self.action_space), jnp.float32)

    def reset(self, key):
        time = jnp.zeros((), jnp.int32)
        return time, self.observe(time)

    def step(self, key, world, action):
        time = world + 1
        over = time >= self.limit
        return time, Outcome(self.observe(time), self.pay(action), over & self.terminates, over & (not self.terminates))


class OneState(Counter):
    """Pays 1 a step whatever is done, so with a time limit alone its value is 1 / (1 − γ)."""

    limit: int = setting(5)
    actions: object = setting(Discrete(2))

    @property
    def action_space(self):
        return self.actions

    @property
    def observation_space(self):
        return self._for_each_agent(Discrete(1))

    def observe(self, time):
        return self._for_each_agent(jnp.zeros((), jnp.int32))

    def _for_each_agent(self, value):
        return (value,) * len(self.actions) if type(self.actions) is tuple else value


class Bandit(OneState):
    """One step, paid by a function of the action."""

    limit: int = setting(1)
    terminates: bool = setting(True)
    payoff: object = setting(None)

    def pay(self, action):
        return jnp.asarray(self.payoff(action), jnp.float32)


class Recorder(Agent):
    """Learns nothing, and writes down what the loop gives each update."""

    room: int = setting(256, "updates that it can write down")

    def init(self, key, observation_space, action_space):
        params = {
            "updates": jnp.zeros((), jnp.int32),
            "counts": jnp.full(self.room, -1, jnp.int32),
            "draws": jnp.zeros(self.room, jnp.uint32),
            "first_draw": jax.random.bits(key, (), jnp.uint32),
        }
        return AgentState(params, None, None, observation_space, action_space)

    def act(self, state, obs):
        return spaces.zeros(state.action_space, spaces.batch_shape(state.observation_space, obs))

    def explore(self, key, state, obs, step, noise=None):
        return spaces.sample(key, state.action_space, spaces.batch_shape(state.observation_space, obs)), noise

    def update(self, key, state, batch, update_count):
        made = state.params["updates"]
        params = state.params | {
            "updates": made + 1,
            "counts": state.params["counts"].at[made].set(update_count),
            "draws": state.params["draws"].at[made].set(jax.random.bits(key, (), jnp.uint32)),
        }
        return state._replace(params=params), UpdateInfo(batch.reward, {"loss": batch.reward.mean()})


UNEVEN = Box([1, -30], [2, -10])  # bounds that differ and leave out 0
HYBRID = HybridAction(Discrete(3), UNEVEN)

init = jax.jit(loop.init)
advance = jax.jit(loop.advance)


@jax.jit
def trained(experiment, key=KEY):
    """The state and the totals after a whole run with no evaluation."""
    return loop.advance(experiment, loop.init(experiment, key), 0, experiment.steps)


def stored(replay_state):
    """Every row of a replay, as a `Transition` of NumPy arrays."""
    return replay_state.layout.unpack(jax.device_get(replay_state.columns))


def largest_correlation(samples):
    """Between any two columns."""
    matrix = np.corrcoef(np.reshape(samples, (len(samples), -1)), rowvar=False)
    return np.abs(matrix - np.eye(len(matrix))).max()


class Pair(NamedTuple):
    left: object
    right: object


NESTED = {
    "b": Pair(Discrete(3, start=-1), (MultiDiscrete([2, 3], start=[1, 0]), MultiBinary(2))),
    "a": {"picture": Box(0, 255, (4, 5), np.uint8), "vector": Box(-1, 1, (2,))},
}


class Showing(OneState):
    """Always shows the same value of the space that `seen` makes."""

    seen: object = setting(None)

    @property
    def observation_space(self):
        return self._for_each_agent(self.seen())

    def observe(self, time):
        return self._for_each_agent(spaces.sample(jax.random.key(1), spaces.as_space(self.seen())))
