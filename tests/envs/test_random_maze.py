import chex
import jax
import numpy as np
import pytest
from probes import KEY
from scipy import ndimage

from jaxrl import JaxrlError
from jaxrl.envs import RandomMaze

pytestmark = pytest.mark.usefixtures("strict_ranks")


@jax.jit
def maps(env):
    """Maps for training, and for evaluation."""
    keys = jax.random.split(KEY, 400)
    return jax.vmap(env.training_reset, (0, None))(keys, 0.0)[0].walls, jax.vmap(env.reset)(keys)[0].walls


@pytest.mark.parametrize("env", [RandomMaze(size=3), RandomMaze(size=(6, 32), density=0.3)], ids=["3x3", "6x32"])
def test_maps_can_be_solved_and_held_out_ones_never_occur_in_training(env):
    training, held_out = jax.device_get(maps(env))
    for walls in [*training, *held_out]:
        regions, _ = ndimage.label(~walls)
        assert regions[0, 0] == regions[-1, -1] != 0
    seen, unseen = ({walls.tobytes() for walls in group} for group in (training, held_out))
    assert min(len(seen), len(unseen)) > 5
    assert not seen & unseen


def test_one_map_as_a_gridworld_plays_the_same():
    env = RandomMaze(size=(4, 6), density=0.3, step_cost=0.5)

    @jax.jit
    def play(env):
        world, obs = env.reset(KEY)
        actions = jax.random.randint(KEY, (60,), 0, 4)
        outcomes = jax.lax.scan(lambda world, action: env.step(KEY, world, action), world, actions)[1]
        return env.walls_of(world), env.distances_of(world), obs, outcomes

    played = play(env)
    assert played[0].any()
    chex.assert_trees_all_equal(play(env.with_obstacles(np.argwhere(played[0]).tolist())), played)


@pytest.mark.parametrize("settings", [{"density": 0.9}, {"size": 2}, {"size": 33}, {"max_steps": 7}], ids=str)
def test_settings_that_could_not_give_a_map_are_refused(settings):
    with pytest.raises(JaxrlError, match=next(iter(settings))):
        RandomMaze(**settings)
