"""Faults on a real cluster. Trials are shell scripts, and the scenarios of one test run side by side."""

import base64
import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from rlsweep_operator import names
from tests.support.cluster import condition, sweep, until

# So little CPU that a dozen of them do not starve the operator.
TINY = {"requests": {"cpu": "5m", "memory": "128Mi"}}
QUICK = 'echo "{\\"step\\": 10, \\"return\\": $RLSWEEP_SEED}" >> "$RLSWEEP_METRICS"'
# Runs until the ConfigMap behind the variable exists when its pod starts. It exits 0 when signalled.
GATED = f'trap "exit 0" TERM; while [ -z "$OPEN" ]; do sleep 1; done; {QUICK}'


def program(place, name, script=QUICK, image=None, **spec):
    trainer = {"image": image or place.cluster.images["operator"], "command": ["sh", "-c", script]}
    spec = {"resources": TINY, **spec}
    return sweep(name, steps=10, objective={"metric": "return", "goal": "maximize"}, trainer=trainer, **spec)


def side_by_side(release, *scenarios):
    def attempt(scenario):
        try:
            scenario(release, scenario.__name__.replace("_", "-"))
        except AssertionError as error:
            return f"{scenario.__name__}: {error}"
        return None

    with ThreadPoolExecutor(len(scenarios)) as pool:
        failures = [failure for failure in pool.map(attempt, scenarios) if failure]
    assert not failures, "\n\n".join(failures)


def watch(look):
    return until(look, timeout=180, every=2)


def owned(place, kind, name):
    return place.get(kind, f"--selector={names.SWEEP_LABEL}={names.label_value(name)}")


def stall(place, name, reason):
    def look():
        found = condition(place.get("sweep", name), "Stalled")
        return found and found["reason"] == reason and found["message"]

    return watch(look)


def completes(place, name):
    place.kubectl("wait", f"sweep/{name}", "--for=condition=Complete", "--timeout=180s")
    found = place.get("sweep", name)
    assert not condition(found, "Stalled")
    assert found["status"]["trials"]["succeeded"] == found["status"]["trials"]["total"]
    assert found["status"]["retries"] == 0
    return found["status"]


def start_gated(place, name, script=GATED, **pod):
    gate = {"name": "OPEN", "valueFrom": {"configMapKeyRef": {"name": name, "key": "open", "optional": True}}}
    place.apply(program(place, name, script, retries=0, pod={"env": [gate], **pod}))
    place.kubectl("wait", f"sweep/{name}", "--for=jsonpath={.status.trials.running}=1", "--timeout=180s")
    place.kubectl("create", "configmap", name, "--from-literal=open=yes")
    (pod,) = owned(place, "pods", name)
    return pod["metadata"]["name"], pod["metadata"]["ownerReferences"][0]["name"]


def survives(place, name, disruptions=1):
    assert completes(place, name)["disruptions"] == disruptions
    watch(lambda: not owned(place, "jobs,pods", name))


def evicted(release, name):
    pod, _ = start_gated(release, name)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{release.namespace}/pods/{pod}/eviction"
    release.kubectl("create", "--raw", path, "-f-", input=json.dumps(eviction))
    survives(release, name)


def pod_deleted_and_killed(release, name):
    pod, _ = start_gated(release, name, GATED.replace('"exit 0"', '""'))
    release.kubectl("delete", "pod", pod, "--grace-period=1", "--wait=false")
    survives(release, name)


def job_deleted(release, name):
    _, job = start_gated(release, name)
    release.kubectl("delete", "job", job, "--wait=false")
    survives(release, name)


def job_suspended_by_a_queue(release, name):
    _, job = start_gated(release, name)
    release.kubectl("patch", "job", job, '--patch={"spec": {"suspend": true}}')
    survives(release, name)


def sweep_suspended(release, name):
    start_gated(release, name)
    release.patch(name, suspend=True)
    release.wait(name, "Suspended")
    assert not [pod for pod in owned(release, "pods", name) if pod["status"]["phase"] == "Running"]
    release.patch(name, suspend=False)
    survives(release, name, disruptions=0)


def test_disruptions_cost_no_retry(release):
    side_by_side(release, evicted, pod_deleted_and_killed, job_deleted, job_suspended_by_a_queue, sweep_suspended)


def missing_image(release, name):
    release.apply(program(release, name, image="localhost/absent:1", pod={"imagePullPolicy": "Never"}))
    assert "localhost/absent:1" in stall(release, name, "ImageUnavailable")
    watch(lambda: release.get("events", f"--field-selector=involvedObject.name={name},reason=ImageUnavailable"))
    release.patch(name, trainer={"image": release.cluster.images["operator"]})
    assert completes(release, name)["disruptions"] == 0


def missing_secret(release, name):
    release.apply(
        program(
            release,
            name,
            pod={
                "volumes": [{"name": "key", "secret": {"secretName": name}}],
                "volumeMounts": [{"name": "key", "mountPath": "/key"}],
            },
        )
    )
    assert f'"{name}" not found' in stall(release, name, "SecretMissing")
    release.kubectl("create", "secret", "generic", name, "--from-literal=key=value")
    completes(release, name)


def unschedulable(release, name):
    release.apply(program(release, name, pod={"nodeSelector": {"pool": "none"}}))
    assert "node affinity/selector" in stall(release, name, "Unschedulable")
    release.patch(name, pod=None)
    completes(release, name)


def over_quota(release, name):
    # Only pods with a cross-namespace affinity count, so the other scenarios are left alone.
    scope = {"matchExpressions": [{"scopeName": "CrossNamespacePodAffinity", "operator": "Exists"}]}
    quota = {"hard": {"pods": 0}, "scopeSelector": scope}
    release.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name}, "spec": quota})
    watch(lambda: release.get("quota", name).get("status"))
    term = {"topologyKey": "zone", "namespaces": ["default"], "labelSelector": {"matchLabels": {"a": "b"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    release.apply(program(release, name, pod={"affinity": affinity}))
    assert "raise the quota" in stall(release, name, "QuotaExceeded")
    release.kubectl("delete", "quota", name)
    completes(release, name)


def misspelt_toleration(release, name):
    release.apply(program(release, name, pod={"tolerations": [{"operater": "Exists"}]}))
    assert "operater" in stall(release, name, "PodRefused")
    release.patch(name, pod={"tolerations": [{"operator": "Exists"}]})
    completes(release, name)


def test_stalls_say_what_to_do_and_clear_by_themselves(release):
    side_by_side(release, missing_image, missing_secret, unschedulable, over_quota, misspelt_toleration)


def fails_until_retried(release, name):
    gate = {"envFrom": [{"configMapRef": {"name": name, "optional": True}}]}
    script = f'if [ $RLSWEEP_SEED = 2 ] && [ -z "$OPEN" ]; then echo "no licence"; exit 3; fi; {QUICK}'
    release.apply(program(release, name, script, seeds=[1, 2], retries=0, parallelism=1, pod=gate))
    failed = release.wait(name, "Failed")
    assert "no licence" in condition(failed, "Failed")["message"]
    assert (failed["status"]["trials"]["succeeded"], failed["status"]["trials"]["failed"]) == (1, 1)
    release.kubectl("create", "configmap", name, "--from-literal=OPEN=yes")
    release.kubectl("annotate", "sweep", name, f"{names.RETRY_ANNOTATION}=1")
    assert completes(release, name)["observedRetry"] == "1"


def out_of_memory(release, name):
    resources = {**TINY, "limits": {"memory": "256Mi"}}
    release.apply(program(release, name, "python -c 'b\"x\" * 2**30'", retries=0, resources=resources))
    assert "memory" in condition(release.wait(name, "Failed"), "Failed")["message"]


def long_names(release, _):
    twins = ["1" + "a" * 251 + end for end in "bc"]
    for seed, name in enumerate(twins):
        release.apply(program(release, name, seeds=[seed]))
    assert [completes(release, name)["bestScore"] for name in twins] == [0, 1]


def test_failures_and_odd_names(release):
    side_by_side(release, fails_until_retried, out_of_memory, long_names)


def scrape(release):
    with release.port_forward(release.operator, 9090) as address, urllib.request.urlopen(f"{address}/metrics") as page:
        return page.read().decode()


def set_secret_key(release, key):
    data = {"secretKey": base64.b64encode(key.encode()).decode()}
    release.kubectl("patch", "secret", release.secret, "--patch", json.dumps({"data": data}))


def test_the_operator_may_die_and_come_back_with_wrong_keys(own_release):
    release, name = own_release, "orphan"
    release.apply(program(release, "finished"))
    _, job = start_gated(release, name)
    completes(release, "finished")
    _, right_key = release.credentials()
    (operator,) = [pod["metadata"]["name"] for pod in release.get("pods") if "operator" in pod["metadata"]["name"]]

    set_secret_key(release, "not-the-right-key")
    release.kubectl("delete", "pod", operator, "--force", "--grace-period=0")
    release.kubectl("delete", "job", job, "--wait=false")
    assert "Check the access key" in stall(release, name, "StoreRefused")
    # A finished Sweep is not opened again, so it notices nothing, and still has its metrics.
    completes(release, "finished")
    metrics = scrape(release)
    assert (
        f'rlsweep_sweep_trials{{state="Succeeded",sweep="finished",sweep_namespace="{release.namespace}"}} 1' in metrics
    )
    assert "rlsweep_operator_store_up 0" in metrics

    set_secret_key(release, right_key)
    # Any change to a pod makes the kubelet refresh its volumes now, not within the minute.
    release.kubectl("annotate", "pods", "--all", "refresh=now")
    survives(release, name)
    told = release.kubectl("get", "sweeps,events,jobs", "--output=json") + release.kubectl("logs", release.operator)
    assert not [key for key in (*release.credentials(), "not-the-right-key") if key in told]

    release.kubectl("delete", "sweep", "finished")
    watch(lambda: 'sweep="finished"' not in scrape(release))
