"""What a SWEEP argument means."""

import os
from pathlib import Path

from rlsweep.runs import Run, StoreRun
from rlsweep_core.errors import InvalidInput, SweepError
from rlsweep_core.store import layout, open_store


def open(sweep: str | os.PathLike[str], *, namespace: str | None = None, context: str | None = None) -> Run:
    """Open a sweep: a folder if it is a path or has a `/`, an `s3://` address, or else a Sweep in the cluster.

    `namespace` and `context` default to the kubeconfig's, as they do for kubectl.
    """
    if isinstance(sweep, str) and sweep.startswith("s3://"):
        return StoreRun(open_store(sweep))
    if not isinstance(sweep, str) or "/" in sweep or sweep in (".", ".."):
        return StoreRun(open_store(Path(sweep).expanduser()))
    from rlsweep.cluster.api import Api
    from rlsweep.cluster.runs import ClusterRun

    try:
        return ClusterRun.find(Api(context, namespace), sweep)
    except SweepError as error:
        if Path(sweep, layout.FORMAT).exists():
            raise InvalidInput(f"{error} For the folder of that name, write ./{sweep}") from None
        raise
