"""The worker's entry point for the built-in trainer: `python -m rlsweep_trainer`."""

import gc
import os
import sys

from rlsweep_core import exits

if __name__ == "__main__":
    exits.leave_if_signalled()
    # These are read when the libraries load. Left to them, results would depend on the machine's size.
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # Importing torch makes a great many lasting objects. Searching them for garbage would slow the start, and copy
    # their pages into every forked lane.
    gc.disable()
    from rlsweep_core import worker
    from rlsweep_trainer.runner import runner

    gc.freeze()
    gc.enable()
    code = worker.main(lambda job: runner)
    # Everything is stored by now, and taking torch apart would only keep the Job's place for longer.
    sys.stdout.flush()
    os._exit(code)
