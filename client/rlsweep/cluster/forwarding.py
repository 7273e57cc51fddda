"""Connections to a Service through the API server, as `kubectl port-forward` makes them, but with no local port."""

import selectors
import socket
import ssl
import threading
from concurrent.futures import Future
from contextlib import suppress
from urllib.parse import urlsplit

import urllib3
import websocket
from kubernetes.stream.ws_client import create_websocket

from rlsweep.cluster.api import Api, Object, Unreachable
from rlsweep_core.errors import StoreError, SweepError

HANDSHAKE_SECONDS = 15
CHUNK = 1 << 16
DATA, ERROR = 0, 1


class Forwarder:
    def __init__(self, api: Api, namespace: str, service: Object, port: int) -> None:
        self._api, self._namespace, self._service, self._port = api, namespace, service, port
        self._name = f"Service {namespace}/{service['metadata']['name']}"
        self._target: str | None = None

    @classmethod
    def find(cls, api: Api, endpoint: str) -> "Forwarder | None":
        """None if the endpoint is no Service's, or can be reached from here as it is."""
        address = urlsplit(endpoint)
        name, *rest = (address.hostname or "").split(".")
        certain = rest[1:2] == ["svc"]
        if api.in_pod or not name or name == "localhost" or (len(rest) > 1 and not certain):
            return None
        namespace = rest[0] if rest else api.namespace
        try:
            service = api.get(api.path("services", name, namespace))
        except SweepError as error:
            # `minio.storage` may be a Service, and `example.com` is none.
            if certain or isinstance(error, Unreachable):
                raise
            return None
        return cls(api, namespace, service, address.port or (443 if address.scheme == "https" else 80))

    def pools(self) -> dict[str, type[urllib3.HTTPConnectionPool]]:
        """For urllib3, by scheme. TLS still checks the Service's own name."""

        def pool(base: type[urllib3.HTTPConnectionPool]) -> type[urllib3.HTTPConnectionPool]:
            connection = type("Connection", (base.ConnectionCls,), {"_new_conn": lambda _: self.connect()})
            return type("Pool", (base,), {"ConnectionCls": connection})

        return {"http": pool(urllib3.HTTPConnectionPool), "https": pool(urllib3.HTTPSConnectionPool)}

    def connect(self) -> socket.socket:
        if self._target:
            with suppress(StoreError):  # its pod may have been replaced
                return self._open(self._target)
        self._target = self._locate()
        return self._open(self._target)

    def _locate(self) -> str:
        """The address of a ready pod's port."""
        spec = self._service["spec"]
        port = next((port for port in spec.get("ports", []) if port["port"] == self._port), None)
        if port is None or not spec.get("selector"):
            raise StoreError(f"Cannot forward to the store: {self._name} leads to no pods on port {self._port}.")
        selector = ",".join(f"{label}={value}" for label, value in spec["selector"].items())
        pods = self._api.get(self._api.path("pods", namespace=self._namespace), labelSelector=selector)["items"]
        for pod in filter(_ready, pods):
            named = {p.get("name"): p["containerPort"] for c in pod["spec"]["containers"] for p in c.get("ports", [])}
            number = named.get(port["targetPort"], port["targetPort"])
            return f"{self._api.path('pods', pod['metadata']['name'], self._namespace)}/portforward?ports={number}"
        raise StoreError(f"The store is down: {self._name} has no pod that is ready.")

    def _open(self, path: str) -> socket.socket:
        url = f"ws{self._api.configuration.host.rstrip('/').removeprefix('http')}{path}"
        headers = {**self._api.headers(), "sec-websocket-protocol": "v4.channel.k8s.io"}
        opened: Future[socket.socket] = Future()

        # The handshake has no timeout of its own, so it runs where it can be left behind.
        def serve() -> None:
            try:
                remote = create_websocket(self._api.configuration, url, headers)
            except (websocket.WebSocketException, OSError) as error:
                opened.set_exception(error)
                return
            near, far = socket.socketpair()
            opened.set_result(near)
            with far, suppress(websocket.WebSocketException, OSError):
                _pump(far, remote)
            remote.shutdown()

        threading.Thread(target=serve, name="rlsweep port-forward", daemon=True).start()
        try:
            return opened.result(HANDSHAKE_SECONDS)
        except (websocket.WebSocketException, OSError) as error:
            code = getattr(error, "status_code", None)
            if code == 403:
                need = f"the right to get and create pods/portforward in the namespace {self._namespace}"
                raise StoreError(f"Reading the store from outside the cluster needs {need}.", "StoreRefused") from None
            raise StoreError(f"Cannot forward to {self._name} ({code or type(error).__name__}).") from None


def _ready(pod: Object) -> bool:
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def _pump(local: socket.socket, remote: websocket.WebSocket) -> None:
    """Copy both ways until either side ends. A frame starts with its channel, and each channel with the port."""
    transport, greeted = remote.sock, set[int]()
    assert transport
    with selectors.DefaultSelector() as selector:
        selector.register(local, selectors.EVENT_READ)
        selector.register(transport, selectors.EVENT_READ)
        while True:
            # What TLS has already decrypted, the socket no longer shows.
            buffered = isinstance(transport, ssl.SSLSocket) and transport.pending()
            ready = [transport] if buffered else [key.fileobj for key, _ in selector.select()]
            if transport in ready:
                kind, frame = remote.recv_data(control_frame=True)
                if kind == websocket.ABNF.OPCODE_CLOSE:
                    return
                if kind == websocket.ABNF.OPCODE_BINARY and frame:
                    payload = frame[1:] if frame[0] in greeted else frame[3:]
                    greeted.add(frame[0])
                    if frame[0] == ERROR and payload:
                        return
                    local.sendall(payload)
            if local in ready:
                if not (data := local.recv(CHUNK)):
                    return
                remote.send_binary(bytes([DATA]) + data)
