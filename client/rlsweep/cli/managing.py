"""The commands that change a sweep."""

import sys

import rlsweep
from rlsweep import text
from rlsweep.cli.options import FAILED, Context, Namespace, SweepArgument, Wait, say
from rlsweep.cli.starting import conclude, saving_on_interrupt, waited_for


def retry(sweep: SweepArgument, wait: Wait = False, namespace: Namespace = None, context: Context = None) -> None:
    """Run the failed trials again."""
    from rlsweep.runs import StoreRun
    from rlsweep_core.control.trial import TrialState

    run = rlsweep.open(sweep, namespace=namespace, context=context)
    failed = run.status().trials[TrialState.FAILED]
    say(f"Retrying {text.counted(failed, 'failed trial')}." if failed else "No trial has failed.")
    with saving_on_interrupt():
        run.retry()
    if isinstance(run, StoreRun):
        sys.exit(0 if conclude(run) else FAILED)
    if wait:
        sys.exit(0 if conclude(waited_for(run)) else FAILED)


def suspend(sweep: SweepArgument, namespace: Namespace = None, context: Context = None) -> None:
    """Save every trial and stop all Jobs."""
    rlsweep.open(sweep, namespace=namespace, context=context).suspend()
    say(f"Suspending {sweep}: its trials save, and then its Jobs stop.")


def resume(sweep: SweepArgument, namespace: Namespace = None, context: Context = None) -> None:
    """Go on with a suspended Sweep."""
    rlsweep.open(sweep, namespace=namespace, context=context).resume()
    say(f"Resumed {sweep}.")


def delete(sweep: SweepArgument, namespace: Namespace = None, context: Context = None) -> None:
    """Delete a Sweep and its Jobs. Its data stays."""
    address = rlsweep.open(sweep, namespace=namespace, context=context).delete()
    say(f"Deleted {sweep}. {f'Its data stays at {address}' if address else 'It had stored nothing.'}")
