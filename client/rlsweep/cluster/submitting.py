"""Putting a Sweep into a cluster."""

from contextlib import suppress
from pathlib import Path

from rlsweep.cluster.api import Api, Object
from rlsweep.cluster.runs import ClusterRun
from rlsweep.editing import check_against, keeping_source
from rlsweep_core.errors import Damaged, InvalidInput, NotFound, StoreError, SweepError
from rlsweep_core.plan import Plan
from rlsweep_core.spec.model import PLURAL, Sweep

UPLOAD_PATIENCE_SECONDS = 120
APPLY = "apply-patch+yaml"


def submit(api: Api, sweep: Sweep, plan: Plan | None, code: Path | None) -> ClusterRun:
    """`code` is the archive that `trainer.code` names."""
    path, body = api.path(PLURAL, sweep.metadata.name), sweep.to_dict()
    body["metadata"]["namespace"] = api.namespace
    try:
        earlier = ClusterRun(api, api.get(path))
    except NotFound:
        pass
    else:
        sweep = sweep.model_copy(update={"spec": keeping_source(sweep.spec, earlier.body["spec"])})
        body["spec"] = sweep.spec.to_dict()
        _prepare_edit(api, path, body, earlier, sweep, plan)
    run = ClusterRun(api, api.patch(path, APPLY, body, force="true"))
    if code and sweep.spec.trainer and sweep.spec.trainer.code:
        _upload(run, sweep.spec.trainer.code, code)
    run.await_answer()
    if run.refusal:
        raise InvalidInput(f"The operator refused the Sweep {run.name}: {run.refusal}")
    return run


def _prepare_edit(api: Api, path: str, body: Object, earlier: ClusterRun, sweep: Sweep, plan: Plan | None) -> None:
    if earlier.reported.accepted_generation is not None:
        # The operator checks this too, but only once the edit is in the cluster.
        with suppress(StoreError, NotFound, Damaged):
            check_against(earlier.stored.state, sweep.spec, plan)
    # Applying keeps what kubectl or an editor once wrote, so a parameter that left the file would stay in the Sweep.
    merged = api.patch(path, APPLY, body, force="true", dryRun="All")["spec"]
    wanted = body["spec"] | {name: merged[name] for name in ["suspend"] if name in merged}
    if merged != wanted:
        api.patch(path, "json-patch+json", [{"op": "replace", "path": "/spec", "value": wanted}])


def _upload(run: ClusterRun, digest: str, archive: Path) -> None:
    run.await_answer(UPLOAD_PATIENCE_SECONDS)
    try:
        if not run.refusal:
            run.send_code(digest, archive)
    except SweepError as error:
        outcome = f"The Sweep {run.name} is applied, but its source was not sent, so it waits."
        raise SweepError(f"{outcome} {error}\nMend that, then submit it again.") from None
