"""A task with a dict observation, an action mask and a measure of its own, against the classic (s, S) rule."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import jaxrl


class Shop(NamedTuple):
    stock: jax.Array
    day: jax.Array
    demanded: jax.Array
    sold: jax.Array
    overfilled: jax.Array


class Inventory(jaxrl.Environment):
    """Each morning, order as much as the shelves still hold, or less. Demand that finds no stock is lost."""

    shelves: int = 20
    mean_demand: float = 4.0
    order_cost: float = 0.8  # whatever its size
    holding_cost: float = 0.05  # of a unit overnight
    lost_sale_cost: float = 0.6
    days: int = 60

    @property
    def observation_space(self):
        return {"stock": jaxrl.Discrete(self.shelves + 1), "action_mask": jaxrl.MultiBinary(self.shelves + 1)}

    @property
    def action_space(self):
        return jaxrl.Discrete(self.shelves + 1)

    def observe(self, shop):
        return {"stock": shop.stock, "action_mask": shop.stock + jnp.arange(self.shelves + 1) <= self.shelves}

    def reset(self, key):
        shop = Shop(jax.random.randint(key, (), 0, self.shelves + 1), *jnp.zeros(4, jnp.int32))
        return shop, self.observe(shop)

    def step(self, key, shop, order):
        stock = jnp.minimum(shop.stock + order, self.shelves)
        demand = jax.random.bernoulli(key, self.mean_demand / 20, (20,)).sum()
        sold = jnp.minimum(demand, stock)
        cost = (
            self.order_cost * (order > 0) + self.holding_cost * (stock - sold) + self.lost_sale_cost * (demand - sold)
        )
        overfilled = shop.overfilled + (shop.stock + order > self.shelves)
        shop = Shop(stock - sold, shop.day + 1, shop.demanded + demand, shop.sold + sold, overfilled)
        return shop, jaxrl.Outcome(self.observe(shop), -cost, jnp.bool_(False), shop.day >= self.days)

    def episode_measures(self, shop):
        return {"fill_rate": shop.sold / shop.demanded, "illegal_orders": shop.overfilled}


def rule_return(env, reorder_at, up_to, key):
    """One episode of the rule: at or below `reorder_at`, order up to `up_to`."""

    def day(shop, key):
        shop, outcome = env.step(key, shop, jnp.where(shop.stock <= reorder_at, up_to - shop.stock, 0))
        return shop, outcome.reward

    first, rest = jax.random.split(key)
    return jax.lax.scan(day, env.reset(first)[0], jax.random.split(rest, env.days))[1].sum()


if __name__ == "__main__":
    env = Inventory()
    print(jaxrl.check_environment(env))

    agent = jaxrl.DQN(gamma=0.9, hidden=(32,), learning_rate=3e-3, final_rate_share=0.0, double=True, epsilon_end=0.3)
    results = jaxrl.train(
        jaxrl.Experiment(env, agent, 100_000, train_every=2, evaluations=5, final_episodes=1_000), seeds=8
    )
    print(results.summary())
    print(f"Fill rate: {results.metrics['fill_rate'][:, -1].mean():.1%}")

    rules = jnp.array([(low, high) for low in range(8) for high in range(8, env.shelves + 1)])
    keys = jax.random.split(jax.random.key(0), 1_000)
    returns = jax.lax.map(lambda rule: jax.vmap(rule_return, (None, None, None, 0))(env, *rule, keys).mean(), rules)
    gap = results.final_returns.mean() / returns.max() - 1
    print(f"The best rule has (s, S) = {rules[returns.argmax()].tolist()}, and DQN's cost differs by {gap:+.1%}")
