"""What every agent must do."""

import chex
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import HYBRID, KEY, NESTED, UNEVEN, Bandit, OneState, Pair, Showing, stored, trained

import jaxrl
from jaxrl import Box, Discrete, Experiment, JaxrlError, PrioritizedReplay, loop
from jaxrl.agents.rollouts import RolloutAgent
from jaxrl.core import spaces

pytestmark = pytest.mark.usefixtures("strict_ranks")

QUICK = {"gamma": 0.9, "hidden": (16,), "tau": 0.2, "critic_learning_rate": 0.01}
ROLLOUTS = {"gamma": 0.9, "hidden": (16,), "rollout_steps": 8, "minibatches": 2, "learning_rate": 0.02}
CASES = [
    (jaxrl.DQN(gamma=0.9, hidden=(16,), target_period=5, learning_rate=0.01), Discrete(2)),
    (jaxrl.TabularQ(gamma=0.9), Discrete(2)),
    (jaxrl.DDPG(**QUICK), UNEVEN),
    (jaxrl.TD3(**QUICK), UNEVEN),
    (jaxrl.SAC(**QUICK, temperature=1e-4, temperature_learning_rate=0), UNEVEN),
    (jaxrl.HybridDDPG(**QUICK), HYBRID),
    (jaxrl.MADDPG(**QUICK), (HYBRID, HYBRID)),
    (jaxrl.PPO(**ROLLOUTS), HYBRID),
    (jaxrl.PQN(**ROLLOUTS), Discrete(2)),
]
every_agent = pytest.mark.parametrize(("agent", "actions"), CASES, ids=[type(agent).__name__ for agent, _ in CASES])


def experiment_of(env, agent, steps=2_000, replay=None, **settings):
    if not isinstance(agent, RolloutAgent):
        settings |= {"replay": replay or jaxrl.Replay(), "batch_size": 8}
    return Experiment(env, agent, steps, **settings)


@every_agent
def test_a_time_limit_does_not_cut_the_learned_value_and_actions_stay_in_bounds(agent, actions):
    experiment = experiment_of(OneState(actions=actions), agent)
    state, _ = trained(experiment)
    value = jax.jit(agent.value)(state.agent, experiment.env.observe(0))
    assert value == pytest.approx(10, abs=0.4)  # taking the limit for the end would give 3.57
    for space, taken in zip(spaces.simple_spaces(actions), jax.tree.leaves(stored(state.replay).action), strict=True):
        low, high = (space.low, space.high) if isinstance(space, Box) else (0, space.n - 1)
        assert ((low <= taken) & (taken <= high)).all()


@every_agent
def test_a_batch_of_prioritized_n_step_runs_lowers_for_a_gpu_with_no_host_callback(agent, actions):
    experiment = experiment_of(OneState(actions=actions), agent, replay=PrioritizedReplay(n_step=3))
    traced = jax.jit(jax.vmap(loop.run, (None, 0))).trace(experiment, jax.random.split(KEY, 2))
    assert "callback" not in traced.lower(lowering_platforms=("cuda",)).as_text()
    assert traced.out_info[1].returns.shape == (2, experiment.evaluations)


@every_agent
def test_no_traced_setting_is_ignored(agent, actions):
    experiment = experiment_of(OneState(actions=actions), agent, replay=PrioritizedReplay())
    program = jax.jit(loop.run).lower(experiment, KEY).as_text(debug_info=True)  # names only the inputs that it reads
    names = [f"experiment{jax.tree_util.keystr(path)}" for path, _ in jax.tree.leaves_with_path(experiment)]
    assert [name for name in names if f'"{name}"' not in program] == []


@every_agent
@pytest.mark.parametrize("x64", [False, True])
def test_pure_functions_keep_their_types_under_vmap_and_scan(agent, actions, x64):
    seen = OneState(actions=actions).observation_space

    def use(key):
        state = agent.init(key, seen, actions)
        for shape in [(), (2, 3)]:
            obs, expected = spaces.zeros(seen, shape), spaces.zeros(actions, shape)
            chex.assert_trees_all_equal_shapes_and_dtypes(agent.act(state, obs), expected)
            chex.assert_trees_all_equal_shapes_and_dtypes(agent.explore(key, state, obs, 0)[0], expected)
        obs, reward = spaces.zeros(seen, (4,)), jnp.zeros((4, *spaces.reward_shape(actions)), jnp.float32)
        batch = jaxrl.Batch(obs, spaces.zeros(actions, (4,)), reward, obs, jnp.zeros(4, bool))
        if isinstance(agent, RolloutAgent):
            batch = jax.tree.map(lambda x: x[None], jaxrl.Transition(*batch[:5], batch.terminated))
        return jax.lax.scan(lambda state, count: agent.update(key, state, batch, count), state, jnp.arange(5))[1]

    with jax.enable_x64(x64):
        info = jax.eval_shape(jax.vmap(use), jax.random.split(KEY, 2))
    rows = (1, 4) if isinstance(agent, RolloutAgent) else (4, *spaces.reward_shape(actions))
    assert info.td_error.shape == (2, 5, *rows)
    assert info.metrics["loss"].shape == info.metrics["q"].shape == (2, 5)


@every_agent
def test_numpy_weights_work_inside_a_users_jit(agent, actions):
    env = OneState(actions=actions)
    shapes = jax.eval_shape(agent.init, KEY, env.observation_space, actions)
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    _, value = jax.jit(lambda obs: (agent.act(state, obs), agent.value(state, obs)))(env.observe(0))
    assert value == 0


@pytest.mark.parametrize(
    ("agent", "name"), [(jaxrl.DQN(hidden=()), "CartPole-v1"), (jaxrl.SAC(hidden=()), "Pendulum-v1")]
)
def test_agents_act_in_a_gymnasium_environment(agent, name):
    env = gymnasium.make(name)
    act = jax.jit(lambda obs: agent.act(agent.init(KEY, env.observation_space, env.action_space), obs))
    assert env.action_space.contains(np.asarray(act(env.reset(seed=0)[0])))


@pytest.mark.parametrize("agent", [jaxrl.DDPG(), jaxrl.TD3(), jaxrl.SAC()], ids=["DDPG", "TD3", "SAC"])
@pytest.mark.parametrize(
    ("low", "high", "cause"), [(-np.inf, 1, "finite"), (-3e38, 3e38, "finite"), (2, 1, "below"), (1, 1, "below")]
)
def test_unusable_bounds_are_refused(agent, low, high, cause):
    with pytest.raises(JaxrlError, match=cause):
        agent.init(KEY, UNEVEN, Box([0, low], [1, high]))


@pytest.mark.parametrize(
    ("agent", "env", "remedy"),
    [
        (jaxrl.DQN(), jaxrl.envs.Pendulum(), "use DDPG, TD3 or SAC"),
        (jaxrl.SAC(), jaxrl.envs.GridWorld(), "use DQN"),
        (jaxrl.DDPG(), jaxrl.envs.Moving(), "use HybridDDPG"),
        (jaxrl.DDPG(), jaxrl.envs.Spread(), "use MADDPG"),
        (jaxrl.MADDPG(), jaxrl.envs.Pendulum(), "needs multi-agent actions"),
        (jaxrl.TabularQ(), jaxrl.envs.GridWorld(), "one-hot"),
    ],
)
def test_the_wrong_kind_of_agent_is_refused_with_a_remedy(agent, env, remedy):
    with pytest.raises(JaxrlError, match=remedy):
        Experiment(env=env, agent=agent, steps=100)


@every_agent
@pytest.mark.usefixtures("quick_compiles")
def test_a_nested_observation_trains_saves_loads_and_exports(agent, actions, tmp_path):
    seen = {"b": NESTED["b"]} if isinstance(agent, jaxrl.TabularQ) else NESTED
    env = Showing(actions=actions, seen=lambda: seen)
    experiment = experiment_of(env, agent, 300, evaluations=1, eval_episodes=1)
    results = jaxrl.train(experiment, out=tmp_path)
    assert results.metrics["eval_expected"][0, 0] > 4  # from 0, on its way to 10
    jaxrl.export_policy(jaxrl.load(tmp_path, experiment), tmp_path / "policy")
    exported, obs = jax.export.deserialize(bytearray((tmp_path / "policy").read_bytes())), env.observe(0)
    (plain,), _ = exported.in_tree.unflatten(jax.tree.leaves(obs))
    chex.assert_trees_all_close(
        jax.tree.leaves(exported.call(plain)), jax.tree.leaves(results.policy()(obs)), rtol=1e-5
    )


SHAPES = st.lists(st.integers(1, 5), max_size=4).map(tuple)
SIMPLE_SPACES = st.one_of(
    st.builds(Discrete, st.integers(1, 4), st.integers(-2, 2)),
    st.builds(jaxrl.MultiDiscrete, st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(-2, 2)),
    st.builds(jaxrl.MultiBinary, SHAPES.filter(len)),
    st.builds(Box, st.just(0), st.sampled_from([1, 255]), SHAPES, st.sampled_from([np.float32, np.uint8, np.int32])),
)
ANY_SPACE = st.recursive(
    SIMPLE_SPACES,
    lambda inner: st.one_of(
        st.dictionaries(st.sampled_from("zyx"), inner, min_size=1), st.tuples(inner), st.builds(Pair, inner, inner)
    ),
    max_leaves=4,
)


@settings(max_examples=20)
@given(ANY_SPACE, st.sampled_from(CASES[:1] + CASES[2:]), st.booleans())
def test_any_space_can_be_observed(space, case, normalizes):
    agent, actions = case
    env = Showing(actions=actions, seen=lambda: space)
    experiment = experiment_of(env, agent.replace(normalize_observations=normalizes), 20, num_envs=2)
    assert jax.eval_shape(loop.run, experiment, KEY)[1].returns.shape == (10,)


@settings(max_examples=10)
@given(ANY_SPACE)
def test_any_observation_comes_out_of_the_replay_as_it_went_in(space):
    @jax.jit
    def there_and_back():
        replay, obs = jaxrl.Replay(1), spaces.sample(KEY, space)
        memory = replay.add(replay.init(space, Discrete(2)), jaxrl.Transition(obs, 1, 0.5, obs, False, False))
        return obs, jax.tree.map(lambda rows: rows[0], replay.sample(KEY, memory, 1).batch.next_obs)

    chex.assert_trees_all_equal(*there_and_back(), strict=True)


@pytest.mark.parametrize(
    ("agent", "actions", "best"),
    [
        (CASES[0][0], Discrete(3, start=5), 7),
        (CASES[1][0], gymnasium.spaces.MultiDiscrete([2, 3], start=[1, -1]), [2, -1]),
        (CASES[0][0].replace(double=True), gymnasium.spaces.MultiBinary(2), [0, 1]),
    ],
    ids=["start", "multi-discrete", "multi-binary"],
)
def test_other_kinds_of_choice_are_learned(agent, actions, best):
    class Choosy(Bandit):
        action_space = actions

    env = Choosy(payoff=lambda action: jnp.all(action == jnp.array(best)))
    state, _ = trained(Experiment(env, agent, 500, batch_size=8))
    assert agent.act(state.agent, 0).tolist() == best
    assert agent.value(state.agent, 0) == pytest.approx(1, abs=0.05)


def test_gymnasiums_pair_of_a_choice_and_a_box_is_one_hybrid_action():
    theirs = gymnasium.spaces
    seen, actions = theirs.Box(-1, 1, (2,)), theirs.Tuple([theirs.Discrete(3, start=1), theirs.Box(1, 2, (1,))])
    agent, replay, obs = jaxrl.HybridDDPG(hidden=()), jaxrl.Replay(4), np.zeros(2, np.float32)

    @jax.jit
    def use(sampled):
        state = agent.init(KEY, seen, actions)
        memory = replay.add(replay.init(seen, actions), jaxrl.Transition(obs, sampled, 1.0, obs, True, False))
        return agent.act(agent.update(KEY, state, replay.sample(KEY, memory, 2).batch, 0)[0], obs)

    assert actions.contains(jax.device_get(use(actions.sample())))


def test_an_actor_refuses_a_box_of_integers():
    with pytest.raises(JaxrlError, match="gives real numbers"):
        jaxrl.TD3().init(KEY, UNEVEN, Box(0, 5, (1,), np.int32))
