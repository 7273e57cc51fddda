"""What a population's weights were really trained with, traced back through their donors."""

from dataclasses import dataclass, replace

from rlsweep_core.control.state import State
from rlsweep_core.control.trial import Trial
from rlsweep_core.training import Parameters


@dataclass(frozen=True)
class Stretch:
    start: int
    until: int
    trial: str
    """The member that held the weights."""
    parameters: Parameters


def schedule(state: State, trial: Trial) -> list[Stretch]:
    """From step 0 to the trial's last target, with a new stretch wherever the member or its parameters change."""
    stretches: list[Stretch] = []
    for index in reversed(range(len(trial.grants))):
        grant = trial.grants[index]
        start = trial.grants[index - 1].until if index else 0
        parameters = state.variants[trial.variant].parameters if grant.parameters is None else grant.parameters
        if stretches and (stretches[-1].trial, stretches[-1].parameters) == (trial.id, parameters):
            stretches[-1] = replace(stretches[-1], start=start)
        else:
            stretches.append(Stretch(start, grant.until, trial.id, parameters))
        # Members count their rounds alike. The donor of a first leg is in another sweep.
        if index and grant.donor in state.trials:
            trial = state.trials[grant.donor]
    return stretches[::-1]
