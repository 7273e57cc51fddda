"""tests/cluster/test_end_to_end.py runs the same queries against a live Prometheus."""

import json
import re
import runpy
from pathlib import Path

from tests.support.cluster import CHART, ROOT, require, run


def test_the_dashboards_are_current():
    written = {file.name: file.read_text() for file in (CHART / "files/dashboards").iterdir()}
    assert written == runpy.run_path(str(ROOT / "charts/dashboards.py"))["render"](), "Run `make dashboards`."


def test_curves_are_drawn_for_the_tasks_that_have_them_whatever_their_names(tmp_path):
    require("promtool")
    board = json.loads((CHART / "files/dashboards/sweep.json").read_text())
    assert "rlsweep_sweep_leader_curve" in board["templating"]["list"][-1]["query"]
    task = 'env=Pendulum-v1, env_kwargs={"g":9.8}'
    query = board["panels"][-1]["targets"][0]["expr"].replace("${task:regex}", re.escape(task))
    series = f'rlsweep_sweep_leader_curve{{sweep_namespace="lab", sweep="s", rank="1", step="5", task=`{task}`}}'
    asked = {
        "expr": f"sum({query.replace('$namespace', 'lab').replace('$sweep', 's')})",
        "exp_samples": [{"labels": "{}", "value": 7}],
    }
    test = {"interval": "1m", "input_series": [{"series": series, "values": "7"}], "promql_expr_test": [asked]}
    (tmp_path / "test.json").write_text(json.dumps({"tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.json")


def test_each_alert_fires_when_it_should_and_only_then():
    require("promtool")
    assert "SUCCESS" in run("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml"))
