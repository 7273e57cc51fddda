"""Requests to the API server, as plain JSON: the client's models are slow, and refuse fields newer than they are."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import kubernetes
import urllib3

from rlsweep_core.spec.model import API_VERSION, PLURAL

Object = dict[str, Any]

TIMEOUT = (3, 10)
PAGE = 200


@dataclass(frozen=True)
class Resource:
    api_version: str
    plural: str

    def path(self, namespace: str | None, *rest: str) -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = ("namespaces", namespace) if namespace else ()
        return "/".join((root, self.api_version, *scope, self.plural, *rest))


SWEEPS = Resource(API_VERSION, PLURAL)
JOBS = Resource("batch/v1", "jobs")
PODS = Resource("v1", "pods")
EVENTS = Resource("v1", "events")
LEASES = Resource("coordination.k8s.io/v1", "leases")


class ApiError(Exception):
    """`status` is the HTTP status, or 0 where there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Kube:
    """Safe to share between threads. It never retries: the next pass does."""

    def __init__(self, client: Any) -> None:
        self._client = client

    @classmethod
    def connect(cls) -> Self:
        """As the pod's service account, or outside a cluster by the kubeconfig."""
        settings = kubernetes.client.Configuration()
        try:
            kubernetes.config.load_incluster_config(settings)
        except kubernetes.config.ConfigException:
            kubernetes.config.load_kube_config(client_configuration=settings)
        settings.retries = 0
        settings.connection_pool_maxsize = 32
        return cls(kubernetes.client.ApiClient(settings))

    def request(self, method: str, path: str, body: object = None, **query: str | int) -> Object:
        kind = "application/json-patch+json" if method == "PATCH" else "application/json"
        headers = {"Accept": "application/json", "Content-Type": kind}
        _, url, headers, _, _ = self._client.param_serialize(
            method, path, query_params=list(query.items()), header_params=headers, auth_settings=["BearerToken"]
        )
        try:
            response = self._client.call_api(method, url, headers, body, _request_timeout=TIMEOUT)
            answer: Object = json.loads(response.read())
        except (urllib3.exceptions.HTTPError, kubernetes.client.ApiException, OSError, ValueError) as error:
            raise ApiError(0, f"no answer to {method} {path} ({type(error).__name__})") from None
        if response.status >= 300:
            raise ApiError(response.status, str(answer.get("message")))
        return answer

    def pages(self, resource: Resource, namespace: str | None, **query: str) -> Iterator[Object]:
        """One consistent listing, a page at a time."""
        while True:
            page = self.request("GET", resource.path(namespace), limit=PAGE, **query)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def delete(self, resource: Resource, namespace: str, name: str, uid: str, *, force: bool = False) -> None:
        """Delete this very object and what it owns. One that is gone already is no error."""
        options: Object = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
        if force:
            options["gracePeriodSeconds"] = 0
        try:
            self.request("DELETE", resource.path(namespace, name), options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
