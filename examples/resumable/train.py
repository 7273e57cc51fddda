"""An epsilon-greedy bandit that can be stopped at any moment and lose nothing. It also runs by itself."""

import json
import random
import time

from rlsweep import trial

ARMS = [0.2, 0.5, 0.8]
PULLS = 100

settings = trial.parameters(epsilon=0.1, pause=0)
state = {"pulls": [0] * len(ARMS), "means": [0.0] * len(ARMS)}
if saved := trial.restore():
    state = json.loads((saved / "state.json").read_text())
pulls, means = state["pulls"], state["means"]

step, until = trial.start(), trial.until(20)
print(f"Starting at iteration {step}.")
while step < until:
    # A stream for each iteration, so that a resumed run draws what an unbroken one would.
    draws = random.Random(f"{trial.seed()} {step}")
    rewards = 0
    for _ in range(PULLS):
        arm = draws.randrange(len(ARMS)) if draws.random() < settings["epsilon"] else means.index(max(means))
        reward = draws.random() < ARMS[arm]
        pulls[arm] += 1
        means[arm] += (reward - means[arm]) / pulls[arm]
        rewards += reward
    time.sleep(settings["pause"])
    step += 1
    trial.report(step, {"return": rewards / PULLS})

    stopping = trial.interrupted()
    if stopping or step == until or step % 10 == 0:
        with trial.snapshot(step) as folder:
            (folder / "state.json").write_text(json.dumps(state))
    if stopping:
        break
