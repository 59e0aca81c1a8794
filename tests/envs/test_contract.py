import gymnax
import jax
import jax.numpy as jnp
import pytest
from probes import Counter

from jaxrl import JaxrlError, envs
from jaxrl.envs.checks import check_contract

OURS = [
    *(envs.GridWorld(observation=observation) for observation in ("coordinates", "raw", "one-hot", "view")),
    *(kind(continuous=continuous) for kind in (envs.Spread, envs.SpeakerListener) for continuous in (False, True)),
    envs.Spread(num_agents=1),
    envs.RandomMaze(),
    envs.Pendulum(),
    envs.Moving(),
]
OFFLINE = [name for name in gymnax.registered_envs if not name.startswith("MNISTBandit")]  # that one downloads its data


@pytest.mark.filterwarnings("ignore:scatter inputs")  # from within gymnax, under x64
@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("env", OURS + OFFLINE, ids=lambda env: env if isinstance(env, str) else type(env).__name__)
def test_reset_and_step_fit_the_spaces_and_each_other(env, x64):
    if x64 and env in ("DiscountingChain-bsuite", "Freeway-MinAtar", "GaussianBandit-misc"):
        pytest.skip("gymnax's own code mixes 32 and 64 bits here")
    with jax.enable_x64(x64):
        assert check_contract(envs.Gymnax(env) if isinstance(env, str) else env) is None


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda world, outcome: (world, *outcome), "must return .world, jaxrl.Outcome"),
        (lambda world, outcome: (world, tuple(outcome)), "must return .world, jaxrl.Outcome"),
        (lambda world, outcome: (world / 2, outcome), r"world is int32\[\] from reset but float32\[\] from step"),
        (lambda world, outcome: (world, outcome._replace(obs=jnp.zeros(2))), r"float32\[2\], but observation_space"),
        (lambda world, outcome: (world, outcome._replace(reward=jnp.zeros(1))), r"reward array of shape \(\)"),
        (lambda world, outcome: (world, outcome._replace(truncated=0.0)), "one boolean as `truncated`"),
    ],
)
def test_a_broken_contract_is_named(spoil, cause):
    class Broken(Counter):
        def step(self, key, world, action):
            return spoil(*super().step(key, world, action))

    with pytest.raises(JaxrlError, match=cause):
        check_contract(Broken())
