"""Three published variants, each a subclass that changes one method.

The command takes them too, and keeps the preset's settings:
jaxrl train cartpole --agent examples/variants.py:Munchausen
"""

import jax
import jax.numpy as jnp

import jaxrl


class Munchausen(jaxrl.DQN):
    """Munchausen DQN (Vieillard et al. 2020): a soft target, with the action's log-probability added to the reward."""

    entropy_weight: float = jaxrl.setting(0.03, "temperature of the softmax policy", above=0)
    alpha: float = jaxrl.setting(0.9, "weight of the log-probability", at_least=0, at_most=1)

    def td_target(self, key, state, batch):
        q, next_q = (self.q_values(state.targets, obs) / self.entropy_weight for obs in (batch.obs, batch.next_obs))
        log_policy = jnp.take_along_axis(jax.nn.log_softmax(q), batch.action[:, None], axis=1)[:, 0]
        bonus = self.alpha * jnp.clip(self.entropy_weight * log_policy, -1, 0)
        return bonus + jaxrl.bootstrap_target(batch, self.entropy_weight * jax.nn.logsumexp(next_q, -1), self.gamma)


class HuberSAC(jaxrl.SAC):
    """SAC whose critics are less moved by large errors."""

    def value_loss(self, prediction, target, batch):
        return jaxrl.td_loss(target - prediction, batch.weight, huber=True)


class MATD3(jaxrl.MADDPG):
    """MATD3 (Ackermann et al. 2019): two critics for each agent, smoothed target actions and slower actors."""

    num_critics = 2
    policy_delay: int = 2
    target_noise: float = 0.2

    def target_unit(self, key, state, next_obs):
        unit = super().target_unit(key, state, next_obs)
        noise = jnp.clip(self.target_noise * jax.random.normal(key, unit.shape), -0.5, 0.5)
        return jnp.clip(unit + noise, -1, 1)


if __name__ == "__main__":
    dqn = jaxrl.preset("cartpole", {"steps": 20_000})
    arms = jaxrl.train({"DQN": dqn, "Munchausen": dqn.override({"agent": Munchausen})}, seeds=16)
    print(jaxrl.compare(arms, "DQN", metric="auc"))
