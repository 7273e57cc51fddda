"""What a real cluster will not do on demand: a stand-in API server holds a status still, or makes one up."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import rlsweep
from tests.support.commands import cli

SWEEP = "/apis/rlsweep.io/v1alpha1/namespaces/team/sweeps/demo"
SECRET = "/api/v1/namespaces/team/secrets/keys"
KEYS = {"name": "keys", "accessKey": "id", "secretKey": "key"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.requests.append((path, str(self.headers)))
        answer = self.server.objects.get(path, {"code": 404, "message": "not found", "details": {"name": "it"}})
        self.send_response(answer.get("code", 200))
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def do_PATCH(self):
        self.server.applied = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.objects[SWEEP]["spec"] = self.server.applied["spec"]
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def api(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.objects, server.url = [], {}, f"http://127.0.0.1:{server.server_port}"
        contexts = {"main": {"namespace": "team"}, "other": {"namespace": "others"}, "bare": {}}
        config = {
            "current-context": "main",
            "clusters": [{"name": "c", "cluster": {"server": server.url}}],
            "users": [{"name": "u", "user": {"token": "cluster-token"}}],
            "contexts": [{"name": n, "context": {"cluster": "c", "user": "u", **c}} for n, c in contexts.items()],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'missing'}:{tmp_path / 'config'}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def sweep(generation=1, retry=None, **status):
    annotations = {"rlsweep.io/retry": retry} if retry else {}
    metadata = {"name": "demo", "uid": "1", "generation": generation, "creationTimestamp": "2020-01-01T00:00:00Z"}
    status = {"phase": "Complete", "observedGeneration": 1, "acceptedGeneration": 1, **status}
    return {"metadata": metadata | {"annotations": annotations}, "status": status}


def secret(kind="Opaque"):
    data = {name: base64.b64encode(f"namespace-{name}".encode()).decode() for name in ("id", "key")}
    return {"type": kind, "data": data}


@pytest.mark.parametrize(
    ("options", "namespace"),
    [([], "team"), (["--context", "other"], "others"), (["--context", "bare"], "default"), (["-n", "mine"], "mine")],
)
def test_the_namespace_is_found_as_kubectl_finds_it(api, options, namespace):
    outcome = cli("trials", "demo", *options)
    assert (outcome.code, outcome.err) == (2, f"Error: There is no Sweep 'demo' in the namespace {namespace}.\n")
    assert "Bearer cluster-token" in api.requests[0][1]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"code": 404}, "Install rlsweep's Helm chart"),
        ({"code": 401}, "Log in again"),
        ({"code": 403, "message": "sweeps is forbidden"}, "sweeps is forbidden"),
        ({"code": 503}, "cannot answer now"),
        (sweep(observedGeneration=0, phase="Pending") | {"status": {}}, "The operator has not answered"),
    ],
)
def test_a_refusal_is_explained(api, answer, words, monkeypatch):
    monkeypatch.setattr("rlsweep.cluster.runs.PATIENCE_SECONDS", 0)
    api.objects[SWEEP] = answer
    outcome = cli("trials", "demo")
    assert outcome.code == 1
    assert words in outcome.err


@pytest.mark.parametrize("content", ["", "users: [token: hunter2\n}", "[]", "contexts: 3"])
def test_a_broken_kubeconfig_is_explained_without_quoting_it(tmp_path, monkeypatch, content):
    (tmp_path / "config").write_text(content)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    outcome = cli("trials", "demo")
    assert outcome.code == 1
    assert "kubeconfig" in outcome.err
    assert "hunter2" not in outcome.err


@pytest.mark.parametrize(
    ("stale", "current"),
    [
        (sweep(generation=2), sweep(generation=2, observedGeneration=2)),
        (sweep(retry="b", observedRetry="a"), sweep(retry="b", observedRetry="b")),
    ],
    ids=["edit", "retry"],
)
def test_wait_is_not_fooled_by_an_earlier_end(api, stale, current):
    api.objects[SWEEP] = stale
    run = rlsweep.open("demo")
    with pytest.raises(TimeoutError):
        run.wait(0)
    api.objects[SWEEP] = current
    assert run.wait(0).status().phase == "Complete"


def test_watching_outlasts_an_outage_but_not_a_deletion(api):
    api.objects[SWEEP] = sweep(phase="Running")
    watch = rlsweep.open("demo").watch()
    assert next(watch).trouble is None
    api.objects[SWEEP] = {"code": 503}
    assert next(watch).trouble.reason == "ClusterUnreachable"
    del api.objects[SWEEP]
    with pytest.raises(rlsweep.SweepError, match="was deleted"):
        next(watch)


@pytest.mark.parametrize(
    ("keys", "kind", "signer"),
    [(None, "Opaque", None), (KEYS, "Opaque", "namespace-id"), (KEYS, "kubernetes.io/service-account-token", None)],
    ids=["no Secret", "its Secret", "a token's Secret"],
)
def test_a_status_gets_none_of_this_machines_credentials(api, monkeypatch, keys, kind, signer):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "RLSWEEP_S3_ACCESS_KEY"):
        monkeypatch.setenv(name, "laptop-own")
    store = {"address": "s3://bucket/x", "endpoint": api.url, "region": "r", "secret": keys}
    api.objects |= {SWEEP: sweep(store=store), SECRET: secret(kind)}
    assert cli("trials", "demo").code == 1
    sent = "".join(headers for path, headers in api.requests if path.startswith("/bucket"))
    assert bool(sent) == (kind == "Opaque")
    assert ("Credential=namespace-id" in sent) == bool(signer)
    assert not any(word in sent for word in ("laptop-own", "cluster-token", "namespace-key"))


def test_a_status_cannot_name_a_folder_or_another_namespaces_secret(api, tmp_path):
    api.objects[SWEEP] = sweep(store={"address": str(tmp_path), "endpoint": api.url})
    assert "no s3:// address" in cli("trials", "demo").err
    keys = KEYS | {"name": "../../others/secrets/keys"}
    api.objects[SWEEP] = sweep(store={"address": "s3://bucket/x", "endpoint": api.url, "secret": keys})
    assert cli("trials", "demo").code == 1
    assert api.requests[-1][0] == "/api/v1/namespaces/team/secrets/..%2F..%2Fothers%2Fsecrets%2Fkeys"


def test_status_shows_what_it_can_without_the_store(api):
    store = {"address": "s3://bucket/x", "endpoint": api.url, "secret": KEYS}
    api.objects[SWEEP] = sweep(store=store, trials={"succeeded": 3})
    api.objects[SECRET] = {"code": 403, "message": "secrets is forbidden"}
    outcome = cli("status", "demo")
    assert outcome.code == 0
    assert all(words in outcome.out for words in ("3 of 3", "secrets is forbidden", "s3://bucket/x"))


@pytest.mark.parametrize(("image", "kept"), [(None, {"code": "abc"}), ("baked:1", {"image": "baked:1"})])
def test_an_edit_keeps_the_source_unless_it_names_another_image(api, image, kept):
    trainer = {"command": ["true"]}
    api.objects[SWEEP] = sweep() | {"spec": {"steps": 1, "trainer": trainer | {"code": "abc"}}}
    rlsweep.Sweep("demo", steps=1, seeds=[1, 2], trainer=trainer | {"image": image}).submit()
    assert api.applied["spec"] == {"steps": 1, "seeds": [1, 2], "trainer": trainer | kept}
