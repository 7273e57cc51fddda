"""What random actions never reach, and the state in double precision, where a wrong rounding shows at once."""

import gymnasium
import numpy as np
import pytest

from rlsweep_trainer.envs.shortcuts import SHORTCUTS


def pump(observation):
    return np.float32([1.7 if observation[2] > 0 else -1.3])


CASES = {
    "off the track": ("CartPole-v1", {}, lambda o: int(o[2] + o[3] > 0.05)),
    "Sutton and Barto's reward": ("CartPole-v1", {"sutton_barto_reward": True}, lambda o: int(o[2] > 0)),
    "swinging over the top": ("Acrobot-v1", {}, lambda o: 2 * int(o[5] > 0)),
    "at the speed limit": ("Pendulum-v1", {"g": 3}, pump),
    "torques in double precision": ("Pendulum-v1", {}, lambda o: pump(o).astype(float) / 3),
}


@pytest.mark.parametrize(("name", "arguments", "act"), CASES.values(), ids=CASES)
def test_the_state_is_gymnasiums_to_the_bit(name, arguments, act):
    ours, theirs = (gymnasium.make(name, **arguments).unwrapped for _ in range(2))
    step, ended = SHORTCUTS[name](ours).simulate, True
    for time in range(800):
        if ended:
            ours.reset(seed=time)
            observation, _ = theirs.reset(seed=time)
        action = act(observation)
        observation, reward, terminated, _, _ = theirs.step(action)
        seen, *outcome = step(action)
        assert (seen.tolist(), outcome[:2]) == (observation.tolist(), [reward, terminated])
        assert list(ours.state) == theirs.state.tolist()
        # Acrobot swings on past its goal, up to its speed limits.
        ended = terminated and name == "CartPole-v1"
