"""What the chart renders. tests/cluster/test_chart.py installs it."""

import json
import tomllib

import pytest
import yaml

from rlsweep_operator.config import Config
from tests.support.cluster import CHART, ROOT, require, run

S3 = {"endpoint": "https://s3.example", "existingSecret": "keys"}
MONITORED = {"monitoring": {"serviceMonitor": {"enabled": True}, "alerts": {"enabled": True}}}


def template(values, name="rlsweep", **options):
    require("helm")
    return run("helm", "template", name, CHART, "--namespace=lab", "--values=-", input=json.dumps(values), **options)


def render(values=None, name="rlsweep"):
    objects = {}
    for item in filter(None, yaml.safe_load_all(template(values or {}, name))):
        objects.setdefault(item["kind"], []).append(item)
    return objects


def operator_pod(objects):
    (operator,) = (each for each in objects["Deployment"] if each["metadata"]["name"].endswith("-operator"))
    return operator["spec"]["template"]["spec"]


def config(objects):
    """As the operator reads it."""
    variables = {each["name"]: each.get("value", "lab") for each in operator_pod(objects)["containers"][0]["env"]}
    known = {f"RLSWEEP_{name.upper()}" for name in Config.model_fields}
    assert {name for name in variables if name.startswith("RLSWEEP_")} <= known
    return Config.from_environment(variables)


def test_helm_finds_no_fault():
    require("helm")
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART)


def test_versions_agree():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    settings = config(render())
    tags = {image.rpartition(":")[2] for image in (settings.operator_image, settings.trainer_image)}
    assert {chart["version"], chart["appVersion"], *tags} == {version}


def test_the_default_store_is_the_bundled_one():
    settings = config(render())
    assert (settings.s3_endpoint, settings.s3_create_bucket) == ("http://rlsweep-minio.lab.svc:9000", True)


def test_an_endpoint_replaces_the_bundled_store():
    objects = render({"store": {**S3, "bucket": "2024", "prefix": "team/rl", "accessKeyName": "AWS_ACCESS_KEY_ID"}})
    assert not {"Secret", "PersistentVolumeClaim", "NetworkPolicy"} & objects.keys()
    assert len(objects["Deployment"]) == 1
    store = config(objects).store("lab", "a", "1")
    assert (store.address, store.endpoint) == ("s3://2024/team/rl/lab/a/1", "https://s3.example")
    assert (store.secret.name, store.secret.access_key) == ("keys", "AWS_ACCESS_KEY_ID")


def test_with_an_existing_secret_rendering_is_repeatable():
    values = {"store": {"existingSecret": "keys"}}
    assert template(values) == template(values)


def test_what_holds_data_outlives_the_release():
    objects = render()
    for kind in ("CustomResourceDefinition", "Secret", "PersistentVolumeClaim"):
        assert objects[kind][0]["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    assert (
        objects["CustomResourceDefinition"][0]["spec"]
        == yaml.safe_load((ROOT / "crds/sweeps.yaml").read_text())["spec"]
    )


def test_a_large_number_stays_a_number():
    assert config(render({"operator": {"stuckPodSeconds": 86_400_000}})).stuck_pod_seconds == 86_400_000


@pytest.mark.parametrize(
    ("watched", "admitted"), [([], ["lab"]), (["a", "123"], ["lab", "a", "123"])], ids=["own", "list"]
)
def test_only_watched_namespaces_reach_the_bundled_store(watched, admitted):
    objects = render({"watchNamespaces": watched})
    (peer,) = objects["NetworkPolicy"][0]["spec"]["ingress"][0]["from"]
    assert peer["namespaceSelector"]["matchExpressions"][0]["values"] == admitted
    assert "ClusterRoleBinding" not in objects


@pytest.mark.parametrize("name", ["7", "a.b", "x" * 53])
def test_any_release_name_gives_valid_service_names(name):
    for service in render(name=name)["Service"]:
        made = service["metadata"]["name"]
        assert made[0].isalpha() and "." not in made and len(made) <= 63
        assert service["spec"]["selector"]["app.kubernetes.io/instance"] == name


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        pytest.param({"store": {"endpoint": "https://s3.example"}}, "store.existingSecret", id="no keys"),
        pytest.param({"store": {**S3, "endpoint": "s3.example:9000"}}, "endpoint", id="no scheme"),
        pytest.param({"store": {**S3, "endpoint": "https://me:pw@s3.example"}}, "endpoint", id="keys in the endpoint"),
        pytest.param({"store": {"prefix": "a/../b"}}, "prefix", id="prefix that climbs"),
        pytest.param({"watchNamespace": ["a"]}, "watchNamespace", id="misspelt"),
        pytest.param({"watchNamespaces": "a,b"}, "watchNamespaces", id="text for a list"),
    ],
)
def test_bad_values_are_refused(values, cause):
    done = template(values, check=False)
    assert done.returncode and cause in done.stderr


def test_the_service_monitor_and_the_alerts_meet_at_the_service():
    objects = render(MONITORED, name="blue")
    (monitor,) = (each["spec"] for each in objects["ServiceMonitor"])
    wanted = monitor["selector"]["matchLabels"].items()
    (service,) = (each for each in objects["Service"] if wanted <= each["metadata"]["labels"].items())
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert "annotations" not in service["metadata"], "it would be scraped twice"
    for rule in objects["PrometheusRule"][0]["spec"]["groups"][0]["rules"]:
        assert f'namespace="lab", service="{service["metadata"]["name"]}"' in rule["expr"]


def test_the_dashboards_are_shipped_whole():
    maps = render()["ConfigMap"]
    assert all(each["metadata"]["labels"]["grafana_dashboard"] == "1" for each in maps)
    shipped = {name: json.loads(text) for each in maps for name, text in each["data"].items()}
    files = (CHART / "files/dashboards").iterdir()
    assert shipped == {f"rlsweep-{file.name}": json.loads(file.read_text()) for file in files}
