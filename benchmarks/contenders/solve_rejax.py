"""The processor time that rejax's PPO takes for a seed, and its greedy scores. Takes its settings as JSON."""

import json
import sys
import time
import warnings

import jax
import optax
import rejax
from rejax.evaluate import evaluate

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    settings, seeds = json.loads(sys.argv[1]), int(sys.argv[2])
    if decay := settings.pop("decay_steps", None):
        settings["learning_rate"] = optax.linear_schedule(settings["learning_rate"], 0, decay)
    ppo = rejax.PPO.create(**settings, eval_freq=settings["total_timesteps"], skip_initial_evaluation=True)
    ppo = ppo.replace(eval_callback=lambda *_: 0.0)

    def greedy_return(state, key):
        def act(obs, _):
            seen = ppo.normalize_obs(state.obs_rms_state, obs) if ppo.normalize_observations else obs
            action = ppo.actor.apply(state.actor_ts.params, seen[None], method="_action_dist").mode()[0]
            return action if ppo.discrete else action.clip(ppo.action_space.low, ppo.action_space.high)

        return evaluate(act, key, ppo.env, ppo.env_params, 128, ppo.env_params.max_steps_in_episode)[1].mean()

    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    program = jax.jit(jax.vmap(lambda key: ppo.train(key)[0])).lower(keys).compile()
    began = time.process_time()
    states = jax.block_until_ready(program(keys))
    seconds = (time.process_time() - began) / seeds
    print(json.dumps({"seconds": seconds, "returns": jax.jit(jax.vmap(greedy_return))(states, keys).tolist()}))
