"""What a round costs.

    python benchmarks/schedulers_speed.py decision             # PB2's choice, at about 1,000 rows
    python benchmarks/schedulers_speed.py round -n NAMESPACE   # a round of PBT, where the operator watches NAMESPACE

`round` trains four trials twice for the same steps: with no scheduler, and as a population. The difference, from the
workers' first report to the last snapshot, is what the rounds added.
"""

import argparse
import json
import secrets
import statistics
import subprocess
import time

from schedulers_compare import Sweep, spec_of
from schedulers_problems import DRIFTS

import rlsweep
from rlsweep_core.control.state import State

ROUND_STEPS = 8192


def decision() -> None:
    print("| members | rows | replaced | median seconds | most |\n|---|---|---|---|---|")
    for members, interval in ((10, 1), (100, 10)):
        problem = DRIFTS["spiral"]
        spec = spec_of({"samples": members, "scheduler": {"pb2": {"interval": interval}}}, problem.steps + interval, 0)
        sweep, seconds = Sweep(spec, problem), []
        for _ in range(problem.steps // interval):
            sweep.train()
            start = time.perf_counter()
            sweep.decide()
            seconds.append(time.perf_counter() - start)
        replaced = sum(bool(trial.grants[-1].donor) for trial in sweep.state.trials.values())
        typical = statistics.median(seconds[-5:])
        print(f"| {members} | {members * len(seconds)} | {replaced} | {typical:.3f} | {max(seconds):.3f} |")


def train(namespace: str, pods: int, steps: int, **fields: object) -> tuple[float, State]:
    name = f"rounds-{secrets.token_hex(3)}"
    spec = {
        "parameters": {"algorithm": "ppo", "env": "Pendulum-v1", "lr": {"logUniform": [1e-4, 1e-3]}},
        "samples": 4,
        "steps": steps,
        "snapshots": {"every": steps},
        "parallelism": pods,
        "trialsPerJob": 4 // pods,
        "resources": {"requests": {"cpu": "100m", "memory": "1Gi"}},
        **fields,
    }
    manifest = {"apiVersion": "rlsweep.io/v1alpha1", "kind": "Sweep", "metadata": {"name": name}, "spec": spec}

    def kubectl(*arguments: str, text: str | None = None) -> None:
        subprocess.run(["kubectl", "-n", namespace, *arguments], input=text, text=True, check=True, capture_output=True)

    kubectl("apply", "-f-", text=json.dumps(manifest))
    try:
        kubectl("wait", "sweep", name, "--for=jsonpath={.status.phase}=Running", "--timeout=180s")
        run = rlsweep.open(name, namespace=namespace)
        joined: dict[int, float] = {}
        while len(joined) < pods and not run.status().phase.final:
            time.sleep(0.5)
            joined |= {number: w.joined_at for number, w in run.refresh().state.workers.items() if w.joined_at}
        kubectl("wait", "sweep", name, "--for=condition=Complete", "--timeout=900s")
        state = run.refresh().state
    finally:
        kubectl("delete", "sweep", name)
    assert state.last_snapshot_at
    return state.last_snapshot_at - max(joined.values()), state


def rounds(namespace: str, count: int) -> None:
    print("| pods | no rounds, s | rounds, s | added by each, s | pods started |\n|---|---|---|---|---|")
    for pods in (1, 2):
        whole, _ = train(namespace, pods, count * ROUND_STEPS)
        split, state = train(namespace, pods, count * ROUND_STEPS, scheduler={"pbt": {"interval": ROUND_STEPS}})
        print(f"| {pods} | {whole:.1f} | {split:.1f} | {(split - whole) / (count - 1):.2f} | {state.last_worker} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["decision", "round"])
    parser.add_argument("-n", "--namespace", default="default")
    parser.add_argument("--rounds", type=int, default=16)
    arguments = parser.parse_args()
    if arguments.what == "decision":
        decision()
    else:
        rounds(arguments.namespace, arguments.rounds)


if __name__ == "__main__":
    main()
