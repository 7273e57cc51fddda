from dataclasses import replace

import rlsweep
from rlsweep.display import progress
from tests.report import sweeps
from tests.support.commands import cli


def test_results_show_the_interquartile_mean_once_it_differs_from_the_mean(tmp_path):
    spec = {"parameters": {"env": "a"}, "seeds": [1, 2, 3, 10], "steps": 2500}
    folder = sweeps.stored(tmp_path / "sweep", spec, lambda parameters, seed, step, weight: (0, seed))
    _, heading, row = (line.split() for line in cli("results", folder).out.splitlines())
    assert (heading[2:4], row[2:4]) == (["SCORE", "IQM"], ["4.000", "2.500"])


def test_a_leader_names_its_task_while_the_others_have_no_score(tmp_path):
    spec = {"parameters": {"env": {"grid": ["a", "b", "c"]}}, "steps": 2500}
    status = rlsweep.open(sweeps.stored(tmp_path / "sweep", spec)).status()
    *_, leader, rest = progress.view("sweep", replace(status, leaders={"env=b": status.leaders["env=b"]}), 100)
    assert (leader.split()[0], rest) == ("env=b", "and 2 more tasks")
