"""Ray Tune's side of idle_trials.py: `idle_trials_ray.py TRIALS REUSE` prints the seconds that they took."""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

# No usage reports, no look for an address on the network, and none of the loggers that would slow each trial.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1")

import ray
from ray import tune


@contextmanager
def local_ray():
    with tempfile.TemporaryDirectory() as home:
        # Ray asks the clouds' metadata services where it runs unless it finds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ["HOME"] = home
        quiet = {"include_dashboard": False, "log_to_driver": False, "_node_ip_address": "127.0.0.1"}
        with ray.init("local", num_cpus=len(os.sched_getaffinity(0)), num_gpus=0, **quiet):
            yield home


def idle(config):
    tune.report({"return": config["x"]})


def main(trials, reuse):
    with local_ray() as folder:
        began = time.perf_counter()
        results = tune.Tuner(
            idle,
            param_space={"x": tune.grid_search(list(range(trials)))},
            tune_config=tune.TuneConfig(reuse_actors=reuse),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        seconds = time.perf_counter() - began
        assert sorted(result.metrics["return"] for result in results) == list(range(trials))
    print(seconds)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "1")
