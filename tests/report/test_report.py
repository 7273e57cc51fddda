import base64
import io
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import rlsweep
from rlsweep import text
from rlsweep.report import canvas, curves, effects, pictures
from rlsweep.report.comparison import compare
from rlsweep.report.pictures import SIDE
from rlsweep.report.sections import Chapter
from rlsweep_core.errors import InvalidInput, SweepError
from rlsweep_core.scores import Curve
from tests.report import sweeps
from tests.report.browser import look_at
from tests.support.commands import COMMAND, manifest, save, shell, write
from tests.support.digits import DIGITS
from tests.support.simulation import Simulation, drift

SMALL = {"parameters": {"env": "Hopper-v5", "lr": {"grid": [1e-4, 1e-3]}}, "steps": 20_000}


def opened(folder, spec, **options):
    return rlsweep.open(sweeps.stored(folder, spec, **{"stride": 10_000, **options}))


def chapter(run):
    return Chapter(run, run.name, canvas.Gallery(None), None, None, None)


def figure_texts(page):
    drawings = re.findall(r"data:image/svg\+xml;base64,([^\"]+)", page.read_text())
    roots = [ElementTree.fromstring(base64.b64decode(each)) for each in drawings]
    return [node.text or "" for root in roots for node in root.iterfind(".//{*}text")]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return opened(tmp_path_factory.mktemp("sweeps") / "small", SMALL)


def test_a_grid_over_two_tasks(tmp_path):
    run = opened(tmp_path / "grid", sweeps.GRID)
    seen = look_at(rlsweep.write_report(run, out=tmp_path / "report.html"))
    assert {"Across tasks", "env=Hopper-v5", "env=Walker2d-v5", "Each parameter's effect"} <= set(seen.headings)
    assert len(seen.images) == 4
    rows = {row[-1]: row for row in seen.rows}
    for result in run.results():
        interval = f"{text.number(result['low'])} to {text.number(result['high'])}"
        assert {str(result["rank"]), text.number(result["score"]), interval} <= set(rows[result["variant"]])
        assert ("tied" in rows[result["variant"]]) == bool(result["tied"])


def test_schedulers_failures_and_a_comparison_on_a_narrow_screen(tmp_path):
    specs = {"asha": sweeps.ASHA, "pbt": sweeps.PBT, "troubled": sweeps.TROUBLED}
    page = rlsweep.write_report(*(opened(tmp_path / n, spec) for n, spec in specs.items()), out=tmp_path / "r.html")
    seen = look_at(page, width=420)
    assert {"Comparison", "Rungs", "Lineage", "Schedule", "Failures", "Settings"} <= set(seen.headings)
    assert sorted(row[1] for row in seen.rows[:3]) == list(specs)
    assert "3 trials with lr=1:" in seen.text
    assert "the simulator crashed" in seen.text
    assert "3 trials with lr=10:" in seen.text
    assert "10 fresh seeds" in seen.text
    assert {"27 variants", "9 variants", "winner's ancestry"} <= set(figure_texts(page))


def test_users_text_stays_text(tmp_path):
    marked, formula = "<marquee>'\"&", r"$\frac$名"

    def lesson(parameters, seed, step, weight):
        if parameters[formula] == 3:
            raise ValueError(f"\x1b[31m{marked}")
        return drift(parameters, seed, step, weight)

    spec = {
        "parameters": {"env": marked, formula: {"grid": [1, 3]}, "name": {"grid": [formula, "_a\x07"]}},
        "cases": [{"name": marked}],
        "objective": {"metric": f"{formula}{marked}", "goal": "minimize"},
        "steps": 20_000,
    }
    run = opened(tmp_path / "<marquee>", spec, lesson=lesson)
    page = rlsweep.write_report(run, out=tmp_path / "report.html", figures=tmp_path / "figures")
    seen = look_at(page)
    assert "marquee" not in seen.tags
    assert marked in seen.rows[0]
    assert f"{formula}{marked}" in figure_texts(page)
    assert sorted(path.name.rpartition("_")[2] for path in (tmp_path / "figures").iterdir()) == [
        f"{kind}.{suffix}" for kind in ("curves", "effects") for suffix in ("pdf", "png")
    ]
    assert all(path.read_bytes()[1:4] == path.suffix[1:].upper().encode() for path in (tmp_path / "figures").iterdir())


@pytest.mark.parametrize(("ticks", "words"), [(1, "No variant has a score yet"), (14, "so far")])
@pytest.mark.parametrize("spec", [sweeps.ASHA, sweeps.PBT], ids=["asha", "pbt"])
def test_a_sweep_that_is_still_running(tmp_path, spec, ticks, words):
    simulation = Simulation({"steps": 100_000, "seeds": [1, 2], **spec, "samples": 4}, sweeps.learn, stride=5000)
    for _ in range(ticks):
        simulation.tick()
    page = rlsweep.write_report(rlsweep.open(save(simulation, tmp_path / "sweep")), out=tmp_path / "r.html")
    assert words in page.read_text()


@pytest.mark.parametrize("score", [0.0, 1.7e308], ids=["no difference", "at the end of the floats"])
def test_extreme_scores_can_be_drawn(tmp_path, score):
    run = opened(tmp_path / "sweep", SMALL, lesson=lambda parameters, seed, step, weight: (0, score * (-1) ** seed))
    assert "2. lr=" in "".join(figure_texts(rlsweep.write_report(run, out=tmp_path / "report.html")))


def test_a_large_sweep_shows_a_bounded_part(tmp_path):
    spec = {"parameters": sweeps.SEARCH, "samples": 400, "seeds": [1], "steps": 20_000, "trialsPerJob": 100}
    page = rlsweep.write_report(opened(tmp_path / "large", spec), out=tmp_path / "report.html")
    seen = look_at(page)
    assert len(seen.rows) == 10
    assert "Ranks 11 to 200 of 400" in seen.text
    assert "One seed cannot tell merit from luck" in seen.text
    assert page.stat().st_size < 700_000


def test_a_winners_curve_follows_its_weights_through_every_copy(tmp_path):
    # The lesson reports a weight that grows by less than 1 a step, so any other member's rows would show as a jump.
    run = opened(tmp_path / "pbt", {**sweeps.PBT, "seeds": [1, 2, 3, 4]}, lesson=drift, stride=2500)
    (task,) = chapter(run).tasks
    assert any(grant.donor for name in task.leader.standing.trials for grant in run.stored.trial(name).grants)
    for curve in task.seeds(task.leader.standing):
        assert curve.steps == list(range(2500, 100_001, 2500))
        assert 0 < np.diff(curve.values).min() < np.diff(curve.values).max() < 1


def write_log(path, rows):
    path.parent.mkdir(parents=True)
    path.write_text("t,r\n" + "".join(f"{step},{value}\n" for step, value in rows))


def test_logs_are_compared_at_the_step_that_all_reached(tmp_path, small):
    for seed in (1, 3):
        write_log(tmp_path / f"{seed}/log.csv", [(10_000, seed), (20_000, 7000 + seed), (30_000, 1e6)])
    log = rlsweep.Log("theirs", f"{tmp_path}/*/log.csv", "t", "r")
    (comparison,) = compare([chapter(small)], [log], canvas.Gallery(None))
    theirs, ours = comparison.table.lines
    assert (theirs.cells[0], theirs.standing.steps, theirs.standing.scores) == ("theirs", 20_000, (7001, 7003))
    assert (ours.cells, ours.standing.score) == (("small", "lr=0.001"), small.results()[0]["score"])


def test_a_sparse_log_gets_no_credit_for_its_later_steps(tmp_path, small):
    write_log(tmp_path / "1/log.csv", [(0, 0), (1_000_000, 5000)])
    log = rlsweep.Log("theirs", f"{tmp_path}/*/log.csv", "t", "r")
    (comparison,) = compare([chapter(small)], [log], canvas.Gallery(None))
    assert {line.cells[0]: line.standing.score for line in comparison.table.lines}["theirs"] == 100


@pytest.fixture(scope="module")
def four_tasks(tmp_path_factory):
    parameters = {"env": {"grid": ["Ant-v5", "BigAnt-v5"]}, "g": {"grid": [1, 2]}}
    spec = {"parameters": parameters, "objective": {"groupBy": ["env", "g"]}, "steps": 10_000}
    return opened(tmp_path_factory.mktemp("sweeps") / "sweep", spec)


@pytest.mark.parametrize(
    ("folder", "task"),
    [
        ("BigAnt-v5/2", "env=BigAnt-v5, g=2"),
        ("ppo_Ant-v5_1/lr-0.2/seed12", "env=Ant-v5, g=1"),
        ("env=Ant-v5/g=2/1", "env=Ant-v5, g=2"),
        pytest.param("Ant-v5/2/1", None, id="a seed that looks like a value"),
        pytest.param("BigAnt-v5/Ant-v5/1", None, id="two tasks"),
        pytest.param("Hopper-v5/1", None, id="another task"),
        pytest.param("Ant-v5", None, id="half a task"),
    ],
)
def test_a_log_belongs_to_the_one_task_that_its_path_names(tmp_path, monkeypatch, four_tasks, folder, task):
    monkeypatch.chdir(tmp_path)
    write_log(tmp_path / folder / "log.csv", [(10_000, 1)])
    arguments = [chapter(four_tasks)], [rlsweep.Log("theirs", "**/log.csv", "t", "r")], canvas.Gallery(None)
    if task:
        assert [comparison.title for comparison in compare(*arguments)] == [task]
    else:
        with pytest.raises(InvalidInput, match="Cannot tell which task"):
            compare(*arguments)


def test_close_values_are_told_apart_wherever_they_are_written(tmp_path):
    values = ["0.9999", "0.99991", "0.99995"]
    run = opened(tmp_path / "sweep", {**SMALL, "parameters": {"gamma": {"grid": list(map(float, values))}}})
    (task,) = chapter(run).tasks
    assert sorted(line.cells[0] for line in task.table.lines) == values
    texts = figure_texts(rlsweep.write_report(run, out=tmp_path / "report.html"))
    assert sorted(each.partition("=")[2] for each in texts if "gamma=" in each) == values
    assert [text.parameter(draw) for draw in (0.123456789012, 0.999961234567)] == ["0.1235", "0.99996123"]


def test_effects_on_another_metric_include_those_that_went_further(tmp_path):
    run = opened(tmp_path / "asha", {**sweeps.ASHA, "samples": 9, "seeds": [1], "confirm": None})
    (task,) = Chapter(run, run.name, canvas.Gallery(None), "step", "maximize", None).tasks
    assert "one of 9 variants, scored at 10k steps" in task.effects().caption


def test_effects_say_that_variants_which_went_wrong_are_missing(tmp_path):
    (task,) = chapter(opened(tmp_path / "troubled", {**sweeps.TROUBLED, "steps": 20_000})).tasks
    assert "for want of a score at that step: 2 variants" in task.effects().caption


def test_exporting_figures_draws_every_task(tmp_path):
    run = opened(tmp_path / "sweep", {"parameters": {"env": {"grid": list("abcdefghijklm")}}, "steps": 10_000})
    galleries = canvas.Gallery(None), canvas.Gallery(tmp_path)
    assert [len(Chapter(run, "", each, None, None, None).detailed) for each in galleries] == [12, 13]


def test_what_cannot_be_done_is_refused_and_an_earlier_report_stays(tmp_path, small):
    (page := tmp_path / "report.html").write_text("earlier")
    loss = opened(tmp_path / "loss", {**SMALL, "objective": {"metric": "loss", "goal": "minimize"}})
    with pytest.raises(InvalidInput, match="small is to maximize 'return', and loss to minimize 'loss'"):
        rlsweep.write_report(small, loss, out=page)
    with pytest.raises(InvalidInput, match=r"must end in \.html"):
        rlsweep.write_report(small, out=tmp_path / "sweep.yaml")
    with pytest.raises(SweepError, match="Cannot write"):
        rlsweep.write_report(small, out=page, figures=page)
    assert page.read_text() == "earlier"


def curve(steps, values):
    return Curve("y", ({"step": step, "y": value} for step, value in zip(steps, values, strict=True)))


def test_a_band_ends_with_its_shortest_seed_and_interpolates_between_rows():
    band = curves.band([curve([0, 10, 20, 30], [0, 10, 20, 1e6]), curve([0, 20], [2, 42]), Curve("y")])
    assert band.steps.tolist() == [0, 10, 20]
    assert (band.low.tolist(), band.mean.tolist(), band.high.tolist()) == ([0, 10, 20], [1, 16, 31], [2, 22, 42])


def test_a_long_history_is_averaged_and_not_sampled():
    band = curves.band([curve(range(100_000), [0, 1] * 50_000)])
    assert len(band.steps) == curves.POINTS
    assert band.mean == pytest.approx(0.5, abs=0.01)


def test_effects_find_the_parameter_that_matters_at_the_step_that_most_reached():
    draws = np.random.default_rng(0).random((300, 3)).tolist()
    found = effects.effects([({"a": a, "b": b, "c": c < 0.5, "d": 1}, [(b - 0.5) ** 2]) for a, b, c in draws])
    assert [effect.name for effect in found] in (["b", "a", "c"], ["b", "c", "a"])
    assert found[0].share > 0.9 > 0.05 > found[1].share
    assert effects.common_step([{5: 0, 10: 0}] * 6 + [{5: 0, 10: 0, 30: 0}] * 3) == 10


def test_a_programs_pictures_are_the_last_of_each_series_made_small(tmp_path, monkeypatch):
    Image.new("RGB", (2000, 1000), "red").save(tmp_path / "red.png")
    script = 'cp "$1" "$RLSWEEP_DIR/at-10.png"; echo > "$RLSWEEP_DIR/at-9.png"; echo > bad.jpg; report 1 \'"loss": 1\''
    spec = {"steps": 1, "objective": {"metric": "loss", "goal": "minimize"}}
    write(tmp_path / "sweep.json", manifest(**spec, trainer=shell(script, str(tmp_path / "red.png"))))
    monkeypatch.chdir(tmp_path)
    subprocess.run([*COMMAND, "run", "sweep.json", "--out", "out"], check=True)
    last, bad = chapter(rlsweep.open("./out")).tasks[0].pictures()
    assert Image.open(io.BytesIO(base64.b64decode(last.source.partition(",")[2]))).size == (SIDE, SIDE / 2)
    assert last.caption == "rank 1, seed 0 · dir/at-10.png"
    assert (bad.source, bad.caption) == ("", "rank 1, seed 0 · work/bad.jpg is unreadable or too large")


def test_the_built_in_trainers_pictures_are_fetched_alone_and_named_as_text(tmp_path, monkeypatch):
    parameters = {"algorithm": "vae", "data": DIGITS, "train_size": 64, "test_size": 8, "lr": {"grid": [0, 1e-3]}}
    run = rlsweep.Sweep("vae", parameters=parameters, steps=1, parallelism=1).run(tmp_path / "out", progress=False)
    for trial in run.stored.state.trials.values():
        snapshot = trial.head.snapshot
        snapshot["<marquee>.png"] = snapshot.pop("samples.png")
        assert snapshot["state.safetensors"].size > 1 << 20
    monkeypatch.setattr(pictures, "MAX_FETCHED", 1 << 20)
    shown = chapter(run).tasks[0].pictures()
    names = ["<marquee>.png", "reconstructions.png"]
    assert [each.caption for each in shown] == [f"rank {rank}, seed 0 · {name}" for rank in (1, 2) for name in names]
    assert all(each.source.startswith("data:image/webp") for each in shown)
    page = rlsweep.write_report(run, out=tmp_path / "report.html").read_text()
    assert "&lt;marquee&gt;.png" in page
    assert "<marquee>" not in page
