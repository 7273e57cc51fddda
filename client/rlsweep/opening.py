"""What a SWEEP argument means."""

import os
from pathlib import Path

from rlsweep.runs import Run, StoreRun
from rlsweep_core.errors import InvalidInput, SweepError
from rlsweep_core.store import Store, layout, open_store


def open(sweep: str | os.PathLike[str], *, namespace: str | None = None, context: str | None = None) -> Run:
    """Open a sweep: a folder if it is a path or has a `/`, an `s3://` address, or else a Sweep in the cluster.

    `namespace` and `context` default to the kubeconfig's, as they do for kubectl.
    """
    if store := _addressed(sweep):
        return StoreRun(store)
    from rlsweep.cluster.api import Api
    from rlsweep.cluster.runs import ClusterRun

    try:
        return ClusterRun.find(Api(context, namespace), str(sweep))
    except SweepError as error:
        if Path(sweep, layout.FORMAT).exists():
            raise InvalidInput(f"{error} For the folder of that name, write ./{sweep}") from None
        raise


def open_source(
    source: str, out: str | os.PathLike[str] | None, namespace: str | None = None, context: str | None = None
) -> Store:
    """What `startFrom` names. For a run in `out` a name is the folder beside it, so one file runs in both places."""
    if store := _addressed(source):
        return store
    if out is not None:
        return open_store(Path(out).expanduser().resolve().parent / source)
    try:
        return open(source, namespace=namespace, context=context).store
    except SweepError as error:
        advice = "For a run on this machine, give the folder that it will have, with --out."
        raise SweepError(f"startFrom names {source}. {error} {advice}") from None


def _addressed(sweep: str | os.PathLike[str]) -> Store | None:
    """None for a name."""
    if isinstance(sweep, str) and sweep.startswith("s3://"):
        return open_store(sweep)
    if not isinstance(sweep, str) or "/" in sweep or sweep in (".", ".."):
        return open_store(Path(sweep).expanduser())
    return None
