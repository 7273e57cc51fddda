"""The Kubernetes API as plain JSON. The official client finds the server and the credentials."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
import yaml
from kubernetes import client, config

from rlsweep_core.errors import InvalidInput, NotFound, Problem, SweepError
from rlsweep_core.spec.model import API_VERSION, PLURAL

TIMEOUT = urllib3.Timeout(connect=5, read=30)
POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

Object = dict[str, Any]


class Unreachable(SweepError):
    """The API server is away or busy. Trying again later may work."""


class Api:
    def __init__(self, context: str | None = None, namespace: str | None = None) -> None:
        """Both default as they do for kubectl: to the kubeconfig's, or without one to the pod's own."""
        self.configuration = client.Configuration()
        files = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        configured = any(Path(file).expanduser().is_file() for file in files.split(os.pathsep))
        self.in_pod = not configured and not context and "KUBERNETES_SERVICE_HOST" in os.environ
        if not configured and not self.in_pod:
            raise SweepError(f"There is no kubeconfig at {files}, so no cluster to ask.")
        try:
            default = self._load_pod() if self.in_pod else self._load_files(files, context)
        except (config.ConfigException, yaml.YAMLError, OSError, LookupError, TypeError, ValueError) as error:
            # A YAML error quotes the line, which may hold a token.
            reason = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else error
            raise SweepError(f"Cannot use the kubeconfig {files}: {reason}") from None
        self.namespace: str = namespace or default or "default"
        self._pool = client.ApiClient(self.configuration).rest_client.pool_manager

    def _load_pod(self) -> str:
        config.load_incluster_config(client_configuration=self.configuration)
        return POD_NAMESPACE.read_text().strip()

    def _load_files(self, files: str, context: str | None) -> str | None:
        merged = config.kube_config.KubeConfigMerger(files).config
        names = [entry["name"] for entry in merged["contexts"]]
        if context and context not in names:
            raise InvalidInput(f"The kubeconfig has no context {context!r}. It has: {', '.join(names) or 'none'}.")
        config.load_kube_config(files, context, self.configuration)
        chosen = merged["contexts"].get_with_name(context or merged["current-context"])
        namespace: str | None = chosen["context"].safe_get("namespace")
        return namespace

    def path(self, plural: str, name: str | None = None, namespace: str | None = None) -> str:
        parts = [namespace or self.namespace, plural, *([] if name is None else [name])]
        if bad := [part for part in parts if not part.strip(".")]:
            raise InvalidInput(f"{bad[0]!r} is not a name.")
        group = f"apis/{API_VERSION}" if plural == PLURAL else "api/v1"
        return f"/{group}/namespaces/{'/'.join(quote(part, safe='') for part in parts)}"

    def headers(self) -> dict[str, str]:
        """Asked for each request, as a token may have been renewed."""
        token = self.configuration.auth_settings().get("BearerToken")
        return {token["key"]: token["value"]} if token and token["value"] else {}

    def get(self, path: str, **query: str) -> Object:
        return self.request("GET", path, query=query)

    def patch(self, path: str, kind: str, body: object, **query: str) -> Object:
        return self.request("PATCH", path, body, f"application/{kind}", {"fieldManager": "rlsweep", **query})

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        query: dict[str, str] | None = None,
    ) -> Object:
        server = self.configuration.host.rstrip("/")
        try:
            response = self._pool.request(
                method,
                f"{server}{path}?{urlencode(query or {})}",
                body=None if body is None else _encode(body),
                headers={**self.headers(), "Content-Type": content_type, "Accept": "application/json"},
                timeout=TIMEOUT,
                retries=urllib3.Retry(total=2, backoff_factor=0.1, raise_on_status=False),
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", None) or error
            raise Unreachable(f"Cannot reach the cluster at {server}: {cause.__cause__ or cause}.") from None
        try:
            answer: Object | None = response.json()
        except ValueError:
            answer = None
        if response.status >= 300 or not isinstance(answer, dict):
            raise _explain(response.status, answer if isinstance(answer, dict) else {}, server)
        return answer


def _encode(body: object) -> bytes:
    """JSON that means the same as YAML, which refuses surrogate pairs and takes some bare characters for line ends."""
    written = json.dumps(body, ensure_ascii=False)
    return re.sub(r"[\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", written).encode()


def _explain(code: int, answer: Object, server: str) -> SweepError:
    message, details = answer.get("message") or f"HTTP {code}", answer.get("details") or {}
    if code == 404 and not details.get("name"):
        return SweepError(f"The cluster at {server} does not know Sweeps. Install rlsweep's Helm chart there.")
    if code == 404:
        return NotFound(f"{message}.")
    if code == 401:
        return SweepError(f"The cluster at {server} refused the kubeconfig's credentials. Log in again.")
    if code in (400, 413, 422):
        causes = details.get("causes") or [{"message": message}]
        return InvalidInput(Problem(_field(cause.get("field", "")), cause.get("message", message)) for cause in causes)
    if code == 429 or code >= 500:
        return Unreachable(f"The cluster at {server} cannot answer now: {message}.")
    return SweepError(f"The cluster refused: {message}.")


def _field(path: str) -> tuple[str, ...]:
    return tuple(part for part in path.split(".") if part not in ("", "<nil>"))
