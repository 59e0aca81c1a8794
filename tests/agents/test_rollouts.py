"""PPO and PQN against the papers' formulas in float64 NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import HYBRID, KEY, UNEVEN, Bandit, Counter, largest_correlation, trained
from quick import bits, interrupted, train
from scipy import special, stats
from test_updates import OBS, assert_close, descended, mlp, update

import jaxrl
from jaxrl import PPO, PQN, Discrete, Experiment, JaxrlError, MultiDiscrete, Transition
from jaxrl.agents import unit_actions
from jaxrl.agents.policies import Policy
from jaxrl.core import randomness, spaces

pytestmark = pytest.mark.usefixtures("strict_ranks")

STEPS, ENVS = 5, 2
ONE_STEP = {"hidden": (5,), "gamma": 0.9, "optimizer": optax.sgd, "learning_rate": 0.1, "max_gradient_norm": None}
ONE_STEP |= {"activation": "relu", "epochs": 1, "minibatches": 1}


def problem(agent, actions):
    """Random weights, and a rollout with a termination, a time limit, and both at once."""
    rng = np.random.default_rng(1)
    state = jax.eval_shape(lambda: agent.init(KEY, OBS, actions))
    state = state._replace(params=jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape), state.params))
    state = state._replace(optimizer_state=jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), state.optimizer_state))
    (obs, next_obs), place = rng.normal(size=(2, STEPS, ENVS, 3)), np.arange(STEPS * ENVS).reshape(STEPS, ENVS)
    terminated, truncated = np.isin(place, [2, 7]), np.isin(place, [3, 7])
    next_obs[:-1] = np.where((terminated | truncated)[:-1, :, None], next_obs[:-1], obs[1:])
    action = jax.device_get(spaces.sample(KEY, actions, (STEPS, ENVS)))
    return state, Transition(obs, action, rng.normal(0, 2, (STEPS, ENVS)), next_obs, terminated, truncated)


def advantages(rollout, value, next_value, gamma, trace):
    """Equation 11 of the PPO paper, as a sum over the rest of each episode."""
    errors, found = rollout.reward + gamma * next_value * ~rollout.terminated - value, np.zeros(value.shape)
    for step, env in np.ndindex(value.shape):
        for later in range(step, len(value)):
            found[step, env] += (gamma * trace) ** (later - step) * errors[later, env]
            if rollout.terminated[later, env] or rollout.truncated[later, env]:
                break
    return found


def q_lambda(rollout, next_value, gamma, trace):
    """The mixture of n-step returns that defines a λ-return."""
    found = np.zeros(next_value.shape)
    for step, env in np.ndindex(found.shape):
        earned = 0
        for n, later in enumerate(range(step, len(found)), start=1):
            earned += gamma ** (n - 1) * rollout.reward[later, env]
            n_step = earned + gamma**n * next_value[later, env] * ~rollout.terminated[later, env]
            is_last = rollout.terminated[later, env] or rollout.truncated[later, env] or later == len(found) - 1
            found[step, env] += trace ** (n - 1) * (1 if is_last else 1 - trace) * n_step
            if is_last:
                break
    return found


@given(st.integers(0, 999), st.floats(0, 1), st.floats(0, 1))
def test_lambda_returns_across_terminations_and_time_limits(seed, gamma, trace):
    rng = np.random.default_rng(seed)
    rollout = Transition(None, None, rng.normal(size=(7, 3)), None, *(rng.random((2, 7, 3)) < 0.2))
    next_value = rng.normal(size=(7, 3))
    assert_close(
        jax.jit(jaxrl.lambda_returns)(rollout, next_value, gamma, trace), q_lambda(rollout, next_value, gamma, trace)
    )


def choice_terms(actor, rollout):
    logs = special.log_softmax(mlp(actor, rollout.obs), axis=-1)
    return np.take_along_axis(logs, rollout.action[..., None], -1)[..., 0], -(np.exp(logs) * logs).sum(axis=-1)


def box_terms(actor, rollout):
    normal = stats.norm(mlp(actor, rollout.obs), np.exp(actor["params"]["log_deviation"]))
    unit = 2 * (rollout.action - UNEVEN.low) / (UNEVEN.high - UNEVEN.low) - 1
    logs = np.select([unit == -1, unit == 1], [normal.logcdf(unit), normal.logsf(unit)], normal.logpdf(unit))
    return logs.sum(axis=-1), normal.entropy().sum(axis=-1)


@pytest.mark.parametrize(
    ("actions", "terms"), [(Discrete(3), choice_terms), (UNEVEN, box_terms)], ids=["choice", "box"]
)
def test_ppo_update(actions, terms):
    agent = PPO(
        **ONE_STEP | {"epochs": 2, "learning_rate": 0.3},
        gae_lambda=0.8,
        clip=0.05,
        entropy_bonus=0.1,
        normalize_returns=False,
    )
    state, rollout = problem(agent, actions)
    if actions is UNEVEN:
        rollout = rollout._replace(action=np.concatenate([[[UNEVEN.low, UNEVEN.high]], rollout.action[1:]]))
    value, next_value = (mlp(state.params["critic"], obs)[..., 0] for obs in (rollout.obs, rollout.next_obs))
    advantage, (before, _) = advantages(rollout, value, next_value, 0.9, 0.8), terms(state.params["actor"], rollout)

    def actor_loss(actor):
        (logs, entropy), scaled = terms(actor, rollout), stats.zscore(advantage, axis=None)
        ratio = np.exp(logs - before)
        return -np.mean(np.minimum(ratio * scaled, ratio.clip(0.95, 1.05) * scaled) + 0.1 * entropy)

    def critic_loss(critic):
        return np.mean((mlp(critic, rollout.obs)[..., 0] - value - advantage) ** 2)

    losses = {"actor": actor_loss, "critic": critic_loss}
    halfway = {name: jax.tree.map(np.array, descended(loss, state.params[name], 0.3)) for name, loss in losses.items()}
    new, info = update(agent, state, rollout, 0)
    assert_close(info.td_error, advantage)
    assert_close(new.params, {name: descended(loss, halfway[name], 0.3) for name, loss in losses.items()})
    change = terms(halfway["actor"], rollout)[0] - before  # the first pass has no change
    assert 0 < info.metrics["clip_share"] == pytest.approx(np.mean(np.abs(np.expm1(change)) > 0.05) / 2)
    assert_close(info.metrics["approx_kl"], np.mean(np.expm1(change) - change) / 2)
    assert_close(info.metrics["explained_variance"], 1 - advantage.var() / (value + advantage).var())
    assert_close(
        info.metrics["entropy"], np.mean([terms(each["actor"], rollout)[1] for each in (state.params, halfway)])
    )


def test_pqn_update():
    agent = PQN(**ONE_STEP, q_lambda=0.7)
    state, rollout = problem(agent, Discrete(3))

    def q_of(variables, obs):
        first, norm, second = (variables["params"][name] for name in ("layer_0", "norm_1", "layer_1"))
        hidden = stats.zscore(obs @ first["kernel"] + first["bias"], axis=-1) * norm["scale"] + norm["bias"]
        return np.maximum(hidden, 0) @ second["kernel"] + second["bias"]

    def errors(variables):
        return target - np.take_along_axis(q_of(variables, rollout.obs), rollout.action[..., None], -1)[..., 0]

    target = q_lambda(rollout, q_of(state.params, rollout.next_obs).max(axis=-1), 0.9, 0.7)
    new, info = update(agent, state, rollout, 0)
    assert_close(info.td_error, errors(state.params))
    assert_close(new.params, descended(lambda variables: np.mean(errors(variables) ** 2), state.params, 0.1))
    assert new.target_params is None


def test_normalized_returns_make_the_rewards_scale_irrelevant():
    agent = PPO(hidden=(5,), minibatches=2, gamma=0)
    _, rollout = problem(agent, Discrete(3))
    state = agent.init(KEY, OBS, Discrete(3))
    small, large = (update(agent, state, rollout._replace(reward=scale * rollout.reward), 0)[0] for scale in (1, 1e4))
    assert_close(large.params["critic"], jax.device_get(small.params["critic"]))
    np.testing.assert_allclose(agent.value(large, rollout.obs), 1e4 * agent.value(small, rollout.obs), rtol=1e-3)


def test_samples_follow_the_policy_and_are_independent():
    space = jaxrl.HybridAction(MultiDiscrete([2, 3]), UNEVEN)
    logits = np.float32([0, 1, 0, -np.inf, 2])
    policy = Policy(space, np.tile(np.float32([*logits, 0.9, 0]), (20_000, 1)), np.log(np.float32([0.2, 0.3])))
    choices, values = jax.device_get(jax.jit(lambda: policy.sample(KEY))())
    np.testing.assert_allclose(np.bincount(choices[:, 1]) / 20_000, special.softmax(logits[2:]), atol=0.01)
    assert np.mean(values[:, 0] == 2) == pytest.approx(stats.norm.sf(0.5), abs=0.01)
    assert values[:, 1].std() == pytest.approx(3, rel=0.03)
    assert largest_correlation(np.c_[choices, values]) < 0.03


@pytest.mark.parametrize("size", [1, 2, 12, 512])
def test_each_epoch_is_a_fresh_even_shuffle(size):
    orders = np.asarray(randomness.permutations(KEY, 4_000, size))
    assert (np.sort(orders, axis=1) == np.arange(size)).all()
    if size > 2:
        quarter = np.argsort(orders, axis=1)[:, :2] * 4 // size  # the minibatches of two neighbouring steps
        np.testing.assert_allclose(np.bincount(quarter[:, 0]) / 4_000, 0.25, atol=0.025)
        assert np.mean(quarter[:, 0] == quarter[:, 1]) == pytest.approx((size / 4 - 1) / (size - 1), abs=0.025)


def test_the_loop_hands_over_each_rollout_in_order():
    class Keeper(PQN):
        def update(self, key, state, batch, update_count):
            kept = jax.tree.map(lambda x: x + batch.obs[:, 1, 0] * 10**update_count, state.optimizer_state)
            return state._replace(optimizer_state=kept), jaxrl.UpdateInfo(batch.reward, {})

        def init_optimizer(self, model, variables):
            return jnp.zeros(4)

    state, _ = trained(Experiment(Counter(), Keeper(hidden=(), rollout_steps=4), 19, num_envs=2))
    assert state.agent.optimizer_state.tolist() == [10, 21, 2, 10]


@pytest.mark.parametrize("actions", [MultiDiscrete([3, 2], start=1), HYBRID], ids=["multi-discrete", "hybrid"])
def test_ppo_finds_the_best_action(actions):
    best = np.array([3, 1]) if actions is not HYBRID else jaxrl.HybridAction(2, np.array([1.2, -15]))

    def payoff(action):
        return -jnp.sum((unit_actions.encode(actions, action) - unit_actions.encode(actions, best)) ** 2)

    agent = PPO(hidden=(), learning_rate=0.02, rollout_steps=8)
    state, _ = trained(Experiment(Bandit(actions=actions, payoff=payoff), agent, 6_400, num_envs=8))
    assert payoff(agent.act(state.agent, 0)) > -0.01


@pytest.mark.parametrize(
    "agent",
    [PPO(hidden=(8,), rollout_steps=8, normalize_observations=True), PQN(hidden=(8,), rollout_steps=8)],
    ids=["PPO", "PQN"],
)
@pytest.mark.usefixtures("quick_compiles")
def test_a_sweep_resumes_in_the_middle_of_a_rollout_and_is_diagnosed(agent, tmp_path):
    experiment = Experiment(
        jaxrl.envs.GridWorld(size=3, max_steps=9), agent, 200, num_envs=2, evaluations=5, eval_episodes=1
    )
    sweep = {"agent.learning_rate": [0.01, 0.02]}
    interrupted(4, experiment, 1, sweep=sweep, out=tmp_path)
    assert list(tmp_path.glob("checkpoints/*"))
    assert bits(train(experiment, 1, sweep=sweep, out=tmp_path)) == bits(train(experiment, 1, sweep=sweep))
    assert "runs learned the task" in str(jaxrl.diagnose(tmp_path))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"replay": jaxrl.PrioritizedReplay()}, "PPO has no replay, so leave out replay"),
        ({"batch_size": 32, "train_every": 2}, "leave out batch_size and train_every"),
        ({"warmup_steps": 0}, "leave out warmup_steps"),
        ({"agent": PPO(minibatches=3)}, r"minibatches \(3\) must divide a rollout"),
        ({"steps": 100}, r"a rollout of 128 steps .* is more than steps \(100\)"),
        ({"agent": PPO(deviation=1)}, "applies to continuous actions"),
    ],
)
def test_settings_that_do_not_fit_a_rollout_are_refused(settings, cause):
    with pytest.raises(JaxrlError, match=cause):
        Experiment(**{"env": Counter(), "agent": PPO(), "steps": 1_000} | settings)


def test_a_presets_replay_settings_go_with_its_agent_but_the_users_are_refused():
    assert jaxrl.preset("cartpole").replace(agent=PPO()).replay == jaxrl.Replay()
    with pytest.raises(JaxrlError, match="leave out batch_size"):
        jaxrl.preset("cartpole", {"agent": PPO(), "batch_size": 64})
