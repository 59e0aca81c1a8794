import jax
import numpy as np
import optax
import pytest
from probes import KEY, UNEVEN

from jaxrl import MADDPG, Batch, Box, Discrete, JaxrlError

pytestmark = pytest.mark.usefixtures("strict_ranks")

SEEN, ACTIONS = (Box(-9, 9, (2,)),) * 2, (UNEVEN,) * 2
AGENT = MADDPG(hidden=(6,), optimizer=optax.sgd, actor_learning_rate=0.5, critic_learning_rate=0.5, output_penalty=0)
RNG = np.random.default_rng(0)
OBS, NEXT_OBS = (tuple(RNG.normal(size=(2, 4, 2))) for _ in range(2))
BATCH = Batch(OBS, tuple(RNG.uniform(UNEVEN.low, UNEVEN.high, (2, 4, 2))), np.ones((4, 2)), NEXT_OBS, np.zeros(4, bool))

update = jax.jit(lambda state, batch: AGENT.update(KEY, state, batch, 0))


def random_state(agent):
    shapes = jax.eval_shape(agent.init, KEY, SEEN, ACTIONS)
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(x.dtype), shapes)


def differing_agents(first, second):
    """Both agents have one shape, so every weight has an agent axis first."""
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return np.any([(np.asarray(a) != np.asarray(b)).reshape(2, -1).any(axis=1) for a, b in pairs], axis=0).tolist()


def test_an_agents_losses_move_only_its_own_networks():
    state = random_state(AGENT)
    (before,) = update(state, BATCH)[0].params
    (after,) = update(state, BATCH._replace(reward=BATCH.reward + np.array([0, 5])))[0].params
    assert differing_agents(before["actor"], after["actor"]) == [False, True]
    assert differing_agents(before["critic"], after["critic"]) == [False, True]


def test_an_actors_loss_uses_the_replayed_actions_of_the_others():
    state, changed = random_state(AGENT), random_state(AGENT)
    changed.params[0]["actor"]["params"]["layer_1"]["bias"][1] += 1
    assert differing_agents(update(state, BATCH)[0].params, update(changed, BATCH)[0].params) == [False, True]


def test_targets_come_from_every_target_actor():
    state = random_state(AGENT)

    @jax.jit
    def errors(state):
        targets = state._replace(params=state.target_params)
        next_q = AGENT.q_values(targets, NEXT_OBS, AGENT.act(targets, NEXT_OBS))
        return BATCH.reward + AGENT.gamma * next_q - AGENT.q_values(state, OBS, BATCH.action)

    np.testing.assert_allclose(update(state, BATCH)[1].td_error, errors(state), atol=1e-5)


@pytest.mark.parametrize("central", [True, False])
def test_only_a_central_critic_sees_the_other_agent(central):
    agent = AGENT.replace(central_critics=central)
    state, q_values = random_state(agent), jax.jit(agent.q_values)
    usual = np.asarray(q_values(state, OBS, BATCH.action))
    for obs, action in [((OBS[0], OBS[1] + 1), BATCH.action), (OBS, (BATCH.action[0], BATCH.action[1][::-1]))]:
        assert (np.asarray(q_values(state, obs, action)) != usual).any(axis=0).tolist() == [central, True]


def test_agents_of_different_shapes_keep_their_order():
    def act():
        state = AGENT.init(KEY, (SEEN[0], Discrete(4), SEEN[0]), (UNEVEN, Discrete(3), UNEVEN))
        return AGENT.act(state, (OBS[0], np.zeros(4, int), OBS[1]))

    assert [action.shape for action in jax.eval_shape(act)] == [(4, 2), (4,), (4, 2)]


def test_tuples_of_the_wrong_length_are_refused():
    with pytest.raises(JaxrlError, match="each of 2 agents, not 1"):
        AGENT.act(random_state(AGENT), OBS[:1])
    with pytest.raises(JaxrlError, match="with 2 agents"):
        AGENT.init(KEY, SEEN[:1], ACTIONS)
