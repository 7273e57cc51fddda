"""A real Prometheus on this machine, which finds a release's operator through the Kubernetes API."""

import json
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import urllib3
import yaml

from tests.support.cluster import CHART, require, until
from tests.support.servers import free_ports


@dataclass(frozen=True)
class Prometheus:
    address: str

    def get(self, path, **fields):
        answer = urllib3.request("GET", f"{self.address}/api/v1/{path}", fields=fields, retries=False).json()
        assert answer["status"] == "success", (fields, answer)
        return answer["data"]

    def query(self, expression):
        """Pairs of labels and a value."""
        return [(each["metric"], float(each["value"][1])) for each in self.get("query", query=expression)["result"]]

    def targets(self):
        with suppress(urllib3.exceptions.HTTPError, ValueError):
            return [each for each in self.get("targets")["activeTargets"] if each["health"] == "up"]

    def alerts(self):
        return {each["labels"]["alertname"] for each in self.get("alerts")["alerts"]}


def _job(release, proxy):
    """It follows the Service's annotations. Pods are out of this machine's reach, so it scrapes by the API's proxy."""

    def copy(source, target, **more):
        return {"source_labels": [f"__meta_kubernetes_{name}" for name in source], "target_label": target, **more}

    path = {"regex": "(.+);(.+);(.+)", "replacement": "/api/v1/namespaces/$1/pods/$2:$3/proxy/metrics"}
    wanted = ["__meta_kubernetes_service_annotation_prometheus_io_scrape", "__meta_kubernetes_endpoint_port_name"]
    discovery = {"role": "endpoints", "api_server": proxy, "namespaces": {"names": [release.namespace]}}
    return {
        "job_name": "services",
        "kubernetes_sd_configs": [discovery],
        "relabel_configs": [
            {"action": "keep", "source_labels": wanted, "regex": "true;metrics"},
            copy(["namespace", "pod_name", "service_annotation_prometheus_io_port"], "__metrics_path__", **path),
            copy(["namespace"], "namespace"),
            copy(["service_name"], "service"),
            copy(["pod_name"], "pod"),
            {"target_label": "__address__", "replacement": urlsplit(proxy).netloc},
        ],
    }


@contextmanager
def watching(release, folder):
    """With the alert rules that the chart would install for this release."""
    require("prometheus")
    options = ["--show-only=templates/monitoring.yaml", "--set=monitoring.alerts.enabled=true"]
    rendered = release.helm("template", release.name, CHART, *options)
    (rules,) = (each["spec"] for each in yaml.safe_load_all(rendered) if each and each["kind"] == "PrometheusRule")
    (folder / "rules.yaml").write_text(json.dumps(rules))
    with release.cluster.listening("proxy", "--port=0") as proxy:
        intervals = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        settings = {"global": intervals, "rule_files": ["rules.yaml"], "scrape_configs": [_job(release, proxy)]}
        (folder / "prometheus.yml").write_text(json.dumps(settings))
        address = f"127.0.0.1:{free_ports(1)[0]}"
        with subprocess.Popen(
            ["prometheus", f"--web.listen-address={address}", "--log.level=error"], cwd=folder
        ) as server:
            try:
                prometheus = Prometheus(f"http://{address}")
                until(prometheus.targets, timeout=60)
                yield prometheus
            finally:
                server.kill()
