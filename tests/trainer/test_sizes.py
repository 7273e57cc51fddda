"""What planning knows of environments' sizes, and the estimates of memory that rest on it."""

import pytest

from rlsweep_trainer.envs.making import make_env
from rlsweep_trainer.nn.heads import head_for
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.catalogue import ENVIRONMENTS, GOAL_SIZES
from rlsweep_trainer.settings.sizes import exact_sizes, sizes_of
from tests.trainer.test_cassie import CASSIE, needs_model

PLAIN = [name for name, known in ENVIRONMENTS.items() if not (known.images or name in GOAL_SIZES or name == CASSIE)]


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("name", [*PLAIN, "rlsweep/PointTasks-v0", pytest.param(CASSIE, marks=needs_model)])
def test_no_environment_is_larger_than_its_estimate(name):
    settings = resolve({"algorithm": "es", "env": name})
    env = make_env(settings)
    sizes = env.observation_space.shape[0], head_for(env.action_space).size
    assert exact_sizes(settings) in (None, sizes)
    assert all(real <= estimate for real, estimate in zip(sizes, sizes_of(settings), strict=True))


@pytest.mark.parametrize(
    ("parameters", "least"),
    [
        ({"algorithm": "sac", "env": CASSIE}, 4e6 * (2 * 66 + 30)),
        ({"algorithm": "sac", "env": "HandReach-v3"}, 4e6 * (2 * 93 + 20)),
        ({"algorithm": "td3", "env": "Ant-v5", "wrappers": [{"FrameStackObservation": {"stack_size": 4}}]}, 4e6 * 840),
        # The matrix and its eigenvectors, the strategy's copies of both, and a snapshot's.
        ({"algorithm": "cma-es", "env": "Humanoid-v5", "hidden_sizes": [], "covariance": "full"}, 6 * 8 * 5933**2),
    ],
)
def test_memory_grows_with_the_observations(parameters, least):
    assert least < resolve(parameters).memory() < 2 * least
