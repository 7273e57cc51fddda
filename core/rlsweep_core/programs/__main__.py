"""The worker's entry point for users' programs: `python -m rlsweep_core.programs`."""

from rlsweep_core import exits

if __name__ == "__main__":
    exits.leave_if_signalled()
    from rlsweep_core import worker
    from rlsweep_core.programs.runner import ProgramRunner
    from rlsweep_core.spec.program import TrainerSpec

    raise SystemExit(worker.main(lambda briefing: ProgramRunner(TrainerSpec.model_validate(briefing.trainer))))
