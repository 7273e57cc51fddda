"""The worker's entry point for users' programs: `python -m rlsweep_core.programs`."""

from rlsweep_core import worker
from rlsweep_core.programs.runner import ProgramRunner
from rlsweep_core.spec.program import TrainerSpec

if __name__ == "__main__":
    raise SystemExit(worker.main(lambda briefing: ProgramRunner(TrainerSpec.model_validate(briefing.trainer))))
