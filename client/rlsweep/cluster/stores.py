"""The store that a Sweep's status names.

The status chooses the endpoint, so nothing of this machine's goes there: no keys from the environment, and no folder
in place of a bucket. The only keys used are those in a Secret of the Sweep's own namespace, which its pods get too.
"""

import base64

from rlsweep.cluster.api import Api, Unreachable
from rlsweep.cluster.forwarding import Forwarder
from rlsweep_core.errors import StoreError, SweepError
from rlsweep_core.store.s3 import S3Access, S3Store
from rlsweep_operator.status_model import SecretKeys, StoreStatus


def open_named_store(api: Api, named: StoreStatus) -> S3Store:
    if not named.address.startswith("s3://"):
        raise StoreError(f"The Sweep's status names {named.address!r} as its store, which is no s3:// address.")
    try:
        access_key, secret_key = _keys(api, named.secret) if named.secret else (None, None)
        forwarder = Forwarder.find(api, named.endpoint)
    except Unreachable:
        raise
    except SweepError as error:
        other_way = f"With keys of your own, give its address in place of its name: {named.address}"
        raise StoreError(f"Cannot open the Sweep's store. {error} {other_way}", "StoreRefused") from None
    access = S3Access(named.endpoint, access_key, secret_key, named.region)
    return S3Store.open(named.address, access, forwarder.pools() if forwarder else None)


def _keys(api: Api, named: SecretKeys) -> tuple[str, str]:
    secret = api.get(api.path("secrets", named.name))
    # An access key travels as it is, so a status must not pass off a token or a certificate as one.
    if (
        secret.get("type", "").startswith(("kubernetes.io/", "helm.sh/"))
        and secret["type"] != "kubernetes.io/basic-auth"
    ):
        raise SweepError(f"The Secret {named.name} is a {secret['type']}, which holds no keys to a store.")

    def entry(name: str) -> str:
        if name not in (secret.get("data") or {}):
            raise SweepError(f"The Secret {named.name} has no entry {name}.")
        return base64.b64decode(secret["data"][name]).decode(errors="replace").strip()

    return entry(named.access_key), entry(named.secret_key)
