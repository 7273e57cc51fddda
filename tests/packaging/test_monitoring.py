"""tests/cluster/test_end_to_end.py runs the same queries against a live Prometheus."""

import runpy
from pathlib import Path

from tests.support.cluster import CHART, ROOT, require, run


def test_the_dashboards_are_current():
    written = {file.name: file.read_text() for file in (CHART / "files/dashboards").iterdir()}
    assert written == runpy.run_path(str(ROOT / "charts/dashboards.py"))["render"](), "Run `make dashboards`."


def test_each_alert_fires_when_it_should_and_only_then():
    require("promtool")
    assert "SUCCESS" in run("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml"))
