"""The manual's examples work as printed."""

import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import pytest

import rlsweep
from rlsweep_core.spec import markup
from rlsweep_core.spec.loading import load
from rlsweep_core.spec.model import SweepSpec
from tests.support.cluster import CHART, require, run
from tests.support.commands import cli, manifest, save, write
from tests.support.simulation import Simulation

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FIELDS = {field.alias for field in SweepSpec.model_fields.values()}
PARAMETERS = {"algorithm": "ppo", "env": "CartPole-v1", "lr": {"logUniform": [1e-4, 1e-3]}}


def blocks(language):
    return [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in PAGES
        for number, text in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M), 1)
    ]


def commands():
    text = "".join(block.values[0] for block in blocks("sh")).replace("\\\n", " ")
    return [shlex.split(line, comments=True)[1:] for line in text.splitlines() if line.startswith("rlsweep ")]


@pytest.mark.parametrize("text", blocks("yaml"))
def test_yaml_is_a_valid_sweep_or_valid_chart_values(text, tmp_path):
    written = markup.read(text.encode())[0][0].value
    spec = written.get("spec", written)
    if not spec.keys() <= FIELDS:
        require("helm")
        assert "kind: Deployment" in run("helm", "template", "docs", CHART, "--values=-", input=text)
        return
    if "kind" not in written:
        spec = {"steps": 10**6, "samples": 4, **spec, "parameters": PARAMETERS | spec.get("parameters", {})}
        written = manifest(**spec)
    if "startFrom" in spec:
        earlier = Simulation({"parameters": PARAMETERS, "steps": 10}).run()
        save(earlier, tmp_path / spec["startFrom"]["sweep"])
    planned = cli("plan", write(tmp_path / "sweep.json", written), "--out", tmp_path / "this", "-o", "json")
    assert planned.json() or "tpe" in spec["sampler"]


@pytest.mark.parametrize(
    "path",
    [path for folder in ("examples", "benchmarks") for path in sorted((ROOT / folder).rglob("*.yaml"))],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_every_sweep_file_plans(path):
    documents = load(path)
    if documents[0].sweep.spec.start_from:
        # Its source is the file beside it, and it is planned against that by the tests of its algorithm.
        source = documents[0].sweep.spec.start_from.sweep
        assert path.with_stem(source).exists()
        return
    assert cli("plan", path, "-o", "json").json()


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """The sweeps that the pages take as given."""
    folder = tmp_path_factory.mktemp("docs")
    parameters = PARAMETERS | {"rollout_steps": 128, "epochs": 1}
    trained = rlsweep.Sweep("cartpole", parameters=parameters, seeds=[1, 2], steps=256, parallelism=1)
    trained = trained.run(folder / "runs/cartpole", progress=False)
    trained.stored.restore(trained.stored.trial(trained.best_trial()), folder / "snapshot")
    population = {"parameters": PARAMETERS, "samples": 4, "steps": 40, "scheduler": {"pbt": {"interval": 10}}}
    save(Simulation(population).run(), folder / "runs/walker")
    return folder


@pytest.fixture
def workplace(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "work"))


@pytest.mark.parametrize("text", [block for block in blocks("python") if ".run(" not in block.values[0]])
def test_python_runs(text, workplace):
    """Those that train are run by the Python API's own tests."""
    agent = mock.Mock(mean_return=1.0, **{"train_a_little.return_value": 50_000})
    names = {"agent": agent}
    with mock.patch("signal.signal"):
        exec(text, names)
    assert len(names) > 3


@pytest.mark.parametrize("arguments", commands(), ids=" ".join)
def test_commands_run_or_at_least_parse(arguments, workplace):
    self_contained = arguments[0] != "run" and arguments[1] == "runs/cartpole"
    outcome = cli(*arguments) if self_contained else cli(*arguments, "--help")
    assert outcome.code == 0, outcome.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def exists(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor and target.exists() else []
        return (
            anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
            if anchor
            else target.exists()
        )

    assert [link for link in re.findall(r"\]\(([^):]+)\)", page.read_text()) if not exists(link)] == []
