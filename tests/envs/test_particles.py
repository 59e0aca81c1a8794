import jax
import numpy as np
import pytest
from probes import KEY

from jaxrl import JaxrlError
from jaxrl.core.spaces import as_space
from jaxrl.envs import SpeakerListener, Spread

pytestmark = pytest.mark.usefixtures("strict_ranks")

reset = jax.jit(lambda env: env.reset(KEY)[0])
step = jax.jit(lambda env, world, action: env.step(KEY, world, action))


def placed_like(world, theirs):
    movers = [agent.state for agent in theirs.agents if agent.movable]
    world = world._replace(
        position=np.float32([mover.p_pos for mover in movers]),
        velocity=np.float32([mover.p_vel for mover in movers]),
        landmarks=np.float32([landmark.state.p_pos for landmark in theirs.landmarks]),
    )
    return world if world.goal is None else world._replace(goal=theirs.landmarks.index(theirs.agents[0].goal_b))


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(
    ("kind", "name"), [(Spread, "simple_spread_v4"), (SpeakerListener, "simple_speaker_listener_v4")]
)
def test_every_step_agrees_with_mpe2(kind, name, continuous):
    env = kind(continuous=continuous)
    theirs = pytest.importorskip(f"mpe2.{name}").parallel_env(continuous_actions=continuous)
    names = theirs.possible_agents
    assert env.action_space == as_space([theirs.action_space(agent) for agent in names])
    for index, agent in enumerate(names):
        theirs.action_space(agent).seed(index)
    for seed in range(4):
        theirs.reset(seed=seed)
        for agent in theirs.unwrapped.world.agents:
            agent.state.p_pos /= 1 + 2 * seed  # crowd them, so that they collide
        world = reset(env)
        while theirs.agents:
            actions = {agent: theirs.action_space(agent).sample() for agent in names}
            world, outcome = step(env, placed_like(world, theirs.unwrapped.world), tuple(actions.values()))
            obs, reward, terminated, truncated = ([each[agent] for agent in names] for each in theirs.step(actions)[:4])
            expected = np.hstack([*obs, reward, any(terminated), all(truncated)])
            np.testing.assert_allclose(np.hstack(jax.tree.leaves(outcome)), expected, atol=1e-4, rtol=1e-5)


def test_separate_agents_on_their_landmarks_lose_nothing():
    places = np.float32([[0, 0], [1, 0], [0, 1]])
    _, outcome = step(Spread(), reset(Spread())._replace(position=places, landmarks=places), (0, 0, 0))
    assert outcome.reward.tolist() == [0, 0, 0]


def test_coincident_agents_stay_finite_and_pay_for_each_other():
    places = np.zeros((3, 2), np.float32)
    _, outcome = step(Spread(), reset(Spread())._replace(position=places, landmarks=places), (0, 0, 0))
    assert np.isfinite(outcome.obs).all()
    assert outcome.reward.tolist() == [-1, -1, -1]


def test_too_few_actions_are_refused():
    with pytest.raises(JaxrlError, match="tuple of 3 actions"):
        step(Spread(), reset(Spread()), (0, 0))
