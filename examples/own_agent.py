"""An agent of your own: Expected SARSA in a table, exploring by a softmax.

The command takes it too: jaxrl train maze --agent examples/own_agent.py:SoftSarsa --env.observation one-hot
"""

import jax
import jax.numpy as jnp

import jaxrl


class SoftSarsa(jaxrl.Agent):
    learning_rate: float = jaxrl.setting(0.02, "share of a row's error that a value moves by", at_least=0, at_most=1)
    temperature: float = jaxrl.setting(0.02, "how evenly the actions are tried", above=0)

    def check_spaces(self, observation_space, action_space):
        if not all(isinstance(space, jaxrl.Discrete) for space in (observation_space, action_space)):
            raise jaxrl.JaxrlError("SoftSarsa needs discrete observations and actions, as in a one-hot maze")

    def init(self, key, observation_space, action_space):
        table = jnp.zeros((observation_space.n, action_space.n))
        return jaxrl.AgentState({"table": table}, None, None, observation_space, action_space)

    def q_values(self, state, obs):  # optional: mazes grade and draw these
        return state.params["table"][obs]

    def act(self, state, obs):
        return self.q_values(state, obs).argmax(axis=-1)

    def explore(self, key, state, obs, step, noise=None):
        return jax.random.categorical(key, self.q_values(state, obs) / self.temperature), noise

    def update(self, key, state, batch, update_count):
        next_q = self.q_values(state, batch.next_obs)
        next_value = jnp.sum(jax.nn.softmax(next_q / self.temperature) * next_q, axis=-1)
        target = batch.reward + jnp.where(batch.terminated, 0, self.gamma**batch.horizon * next_value)
        table = state.params["table"]
        error = target - table[batch.obs, batch.action]
        table = table.at[batch.obs, batch.action].add(self.learning_rate * batch.weight * error)
        return state._replace(params={"table": table}), jaxrl.UpdateInfo(error, {"loss": jnp.mean(error**2)})


if __name__ == "__main__":
    maze = jaxrl.envs.GridWorld(observation="one-hot")
    results = jaxrl.train(jaxrl.Experiment(maze, SoftSarsa(gamma=0.9), steps=5_000, batch_size=32), seeds=16)
    print(results.summary())
