"""The commands on real runs of small shell programs."""

import csv
import io
import json
import signal
import subprocess

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.cluster import until
from tests.support.commands import COMMAND, cli, manifest, on_terminal, save, shell, write
from tests.support.simulation import Simulation

SCRIPT = """
echo "training with x=$1"
echo "weights $1" > "$RLSWEEP_DIR/model.txt"
report 5 "\\"return\\": 0, \\"loss\\": NaN"
report 10 "\\"return\\": $(($1 * 10 + RLSWEEP_SEED)), \\"loss\\": $1, \\"=late\\": 2"
"""
SPEC = {
    "parameters": {"env": {"grid": ["a", "b"]}, "x": {"grid": [1, 5]}, "fixed": 7},
    "seeds": [1, 2, 3],
    "steps": 10,
    "trainer": shell(SCRIPT, "{{x}}"),
}
TEXTS = ["=SUM(A1)", "[bold red]x[/]", "\x1b[2Jwipe", 'a,"b"\rc\nd', "日本語"]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    root = tmp_path_factory.mktemp("done")
    outcome = cli("run", write(root / "sweep.yaml", manifest(**SPEC)), "--out", root / "out")
    assert outcome.code == 0, outcome.err
    return root / "sweep.yaml", root / "out", outcome


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    root = tmp_path_factory.mktemp("hostile")
    script = """printf '\\033[31m[blink]%s\\033[0m\\a\\n' "$1"; exit 3"""
    spec = {"parameters": {"note": {"grid": TEXTS}}, "objective": {"groupBy": []}, "steps": 1, "retries": 0}
    file = write(root / "sweep.yaml", manifest(**spec, trainer=shell(script, "{{note}}")))
    assert cli("run", file, "--out", root / "out").code == 1
    return root / "out"


def test_plan_lists_the_trials_that_run(done):
    file, out, _ = done
    planned = cli("plan", file, "-o", "json").json()
    assert list(planned[0]) == ["trial", "variant", "seed", "parameters"]
    assert planned == [{key: trial[key] for key in planned[0]} for trial in cli("trials", out, "-o", "json").json()]


def test_plan_shows_tasks_and_keeps_constants_out_of_the_columns(done):
    lines = cli("plan", done[0]).out.splitlines()
    assert lines[0].split() == ["TRIAL", "SEED", "env", "x"]
    assert "In all: fixed=7" in lines
    assert lines[-3:] == ["2 tasks, in which to maximize return:", "    env=a: 2 variants", "    env=b: 2 variants"]


def test_plan_against_says_what_an_edit_does(done, tmp_path):
    edit = manifest(**SPEC | {"seeds": [2, 3, 4]})
    records = cli("plan", write(tmp_path / "edit.yaml", edit), "--against", done[1], "-o", "json").json()
    assert {(each["seed"], each["change"]) for each in records} == {(1, "stop"), (2, "keep"), (3, "keep"), (4, "add")}
    refused = cli("plan", write(tmp_path / "edit.yaml", manifest(**SPEC | {"steps": 20})), "--against", done[1])
    assert refused.code == 2
    assert "spec.steps" in refused.err


def test_run_prints_the_ranking_and_keeps_progress_apart(done):
    outcome = done[2]
    assert "env=a (return, higher is better)" in outcome.out
    assert "Complete" not in outcome.out
    assert "demo: Complete; 12 of 12 trials" in outcome.err
    assert "\x1b" not in outcome.err


def test_trials(done):
    first = cli("trials", done[1], "-o", "json").json()[0]
    assert list(first) == ["trial", "variant", "seed", "parameters", "state", "steps", "score", "attempts", "message"]
    assert [first[key] for key in ("state", "steps", "score", "attempts")] == ["Succeeded", 10, 11, 1]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [("env=a", 1, 52), ("env=a", 2, 12), ("env=b", 1, 52), ("env=b", 2, 12)]),
        (["--top", "1"], [("env=a", 1, 52), ("env=b", 1, 52)]),
        (["--top", "1", "--goal", "minimize"], [("env=a", 1, 12), ("env=b", 1, 12)]),
        (["--top", "1", "--metric", "loss", "--goal", "minimize"], [("env=a", 1, 1), ("env=b", 1, 1)]),
        (["--top", "1", "--group-by", "x"], [("x=1", 1, 12), ("x=5", 1, 52)]),
        (["--group-by", ""], [("", 1, 52), ("", 2, 52), ("", 3, 12), ("", 4, 12)]),
    ],
)
def test_results(done, options, expected):
    records = cli("results", done[1], "-o", "json", *options).json()
    assert [(each["task"], each["rank"], each["score"]) for each in records] == expected
    assert " ".join(records[0]).startswith("task rank variant parameters seed_count steps state score low high")


def test_results_have_intervals_and_a_ranking_across_tasks(done):
    leader = cli("results", done[1], "-o", "json").json()[0]
    assert (leader["low"], leader["high"]) == pytest.approx((52 - 2.484, 52 + 2.484), abs=0.001)
    across = cli("results", done[1], "--overall", "-o", "json").json()
    assert [(each["parameters"]["x"], each["improvement"]) for each in across] == [(5, None), (1, 1)]


def test_history_in_each_format(done, tmp_path):
    trial = cli("trials", done[1], "-o", "json").json()[0]["trial"]
    rows = cli("history", done[1], trial, "-o", "json").json()
    assert [(row["trial"], row["step"], row["loss"]) for row in rows] == [(trial, 5, None), (trial, 10, 1)]
    table = list(csv.DictReader(io.StringIO(cli("history", done[1], "--metric", "return", "-o", "csv").out)))
    assert (list(table[0]), len(table)) == (["trial", "step", "seconds", "return"], 24)
    lines = cli("history", done[1], trial, "-o", "csv").out.splitlines()
    assert [line.split(",")[5] for line in lines] == ["'=late", "", "2.0"]
    for _ in range(2):
        assert cli("history", done[1], trial, "--tensorboard", tmp_path).code == 0
    events = EventAccumulator(str(tmp_path / f"env=a,x=1,{trial}")).Reload()
    assert [(event.step, event.value) for event in events.Scalars("return")] == [(5, 0), (10, 11)]


def test_logs_and_download(done, tmp_path):
    first = cli("trials", done[1], "-o", "json").json()[0]
    trial = first["trial"]
    assert cli("logs", done[1], trial, "-f").out == "training with x=1\n"
    assert cli("logs", done[1], first["variant"]).out.splitlines()[0] == f"{trial}  training with x=1"
    assert cli("download", done[1], trial, "--out", tmp_path).code == 0
    model = tmp_path / trial / "files/dir/model.txt"
    assert model.read_text() == "weights 1\n"
    assert (tmp_path / trial / "output.log").read_text() == "training with x=1\n"
    assert json.loads((tmp_path / trial / "trial.json").read_text()) == first
    model.write_text("edited since")
    assert cli("download", done[1], "--out", tmp_path).code == 2
    assert (model.read_text(), len(list(tmp_path.iterdir()))) == ("edited since", 1)


def test_status_says_what_ran(done):
    status = cli("status", done[1], "--watch", "-o", "json").json()
    assert (status["phase"], status["trials"]["Succeeded"], status["spec"]["seeds"]) == ("Complete", 12, [1, 2, 3])
    shown = cli("status", done[1]).out
    assert "12 of 12" in shown
    assert status["hosts"][0]["machine"] in shown


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["trials", "{out}/nothing"], "There is no sweep in"),
        (["plan", "{out}/nothing.yaml"], "nothing.yaml"),
        (["run", "{file}", "--out", "{file}"], "Cannot use"),
        (["run", "{file}", "--out", "s3://bucket/x"], "needs a folder"),
        (["logs", "{out}", "zzz"], "There is no trial 'zzz'"),
        (["results", "{out}", "--metric", "loss"], "maximize or minimize"),
        (["results", "{out}", "--metric", "los", "--goal", "minimize"], "The metrics are: =late, loss, return"),
        (["history", "{out}", "--metric", "los"], "The metrics are: =late, loss, return"),
        (["results", "{out}", "--group-by", "y"], "The parameters are: env, fixed, x"),
        (["delete", "{out}"], "never deletes data"),
        (["suspend", "{out}"], "Ctrl-C"),
        (["trials", "{out}", "-o", "xml"], "xml"),
    ],
)
def test_bad_input_exits_2(done, arguments, words):
    outcome = cli(*(each.format(file=done[0], out=done[1]) for each in arguments))
    assert (outcome.code, outcome.out) == (2, "")
    assert words in outcome.err


@pytest.mark.parametrize("command", [["plan"], ["submit"], ["run", "--out", "out"]])
def test_every_problem_comes_at_once_with_its_line(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    head = "apiVersion: rlsweep.io/v1alpha1\nkind: Sweep\nmetadata: {name: bad}\nspec:\n"
    (tmp_path / "bad.yaml").write_text(f"{head}  steps: 10\n  sedes: [1]\n  parameters:\n    lr: {{uniform: [2, 1]}}\n")
    outcome = cli(*command, "bad.yaml")
    assert outcome.code == 2
    assert "bad.yaml: line 6: spec.sedes" in outcome.err
    assert "bad.yaml: line 8: spec.parameters.lr" in outcome.err
    assert not (tmp_path / "out").exists()


def test_a_folder_without_a_slash_gets_a_hint(done, monkeypatch):
    monkeypatch.chdir(done[1].parent)
    assert "write ./out" in cli("trials", "out").err


def test_retry_reruns_only_the_failed(tmp_path):
    script = f"""echo $1 >> {tmp_path}/starts
    [ $1 = 1 -o -e {tmp_path}/mended ] || {{ echo no licence >&2; exit 3; }}; report 1 '"return": 1'"""
    spec = {"parameters": {"x": {"grid": [1, 2]}}, "steps": 1, "retries": 0, "trainer": shell(script, "{{x}}")}
    failed = cli("run", write(tmp_path / "sweep.yaml", manifest(**spec)), "--out", tmp_path / "out")
    assert failed.code == 1
    assert "no licence" in failed.err
    assert "no licence" in cli("trials", tmp_path / "out").out
    (tmp_path / "mended").touch()
    assert cli("retry", tmp_path / "out").code == 0
    assert sorted((tmp_path / "starts").read_text().split()) == ["1", "2", "2"]


def test_a_sweep_with_code_can_be_edited(tmp_path):
    (source := tmp_path / "src").mkdir()
    (source / "bonus").write_text("4")

    def run(seeds, *options):
        sweep = manifest("demo", steps=1, seeds=seeds, trainer=shell('report 1 "\\"return\\": $(cat bonus)"'))
        return cli("run", write(source / "sweep.yaml", sweep), "--out", tmp_path / "out", *options)

    assert [run(seeds, "--code", source).code for seeds in ([1], [1, 2])] == [0, 0]
    (source / "bonus").write_text("5")
    assert "without --code it keeps" in run([1, 2, 3], "--code", source).err
    assert run([1, 2, 3]).code == 0
    assert [each["score"] for each in cli("trials", tmp_path / "out", "-o", "json").json()] == [4, 4, 4]


def test_code_is_copied_and_a_later_sweep_starts_from_an_earlier(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/bonus").write_text("4")
    script = """n=$(($(cat "$RLSWEEP_DIR/n" || echo 0) + $(cat bonus))); echo $n > "$RLSWEEP_DIR/n"
    report 1 "\\"return\\": $n" """
    first = manifest("first", steps=1, trainer=shell(script) | {"resumable": True})
    second = manifest("second", **first["spec"], startFrom={"sweep": "first"})
    file = write(tmp_path / "sweeps.yaml", first, second)
    assert [each["sweep"] for each in cli("plan", file, "-o", "json").json()] == ["first"]
    assert cli("run", file, "--out", tmp_path / "runs", "--code", tmp_path / "src").code == 0
    [trial] = cli("trials", tmp_path / "runs/second", "-o", "json").json()
    assert trial["score"] == 8
    alone = cli("plan", write(file, second), "--out", tmp_path / "runs/third", "-o", "json").json()
    assert [each["trial"] for each in alone] == [trial["trial"]]


def test_following_a_run_and_interrupting_it(tmp_path):
    file = write(tmp_path / "sweep.yaml", manifest(steps=1, trainer=shell("echo started; exec sleep 60")))
    out = tmp_path / "out"
    with subprocess.Popen([*COMMAND, "run", file, "--out", out], stderr=subprocess.PIPE, text=True) as run:
        try:
            until(lambda: "1 running" in cli("status", out).out, every=0.1)
            follower = subprocess.Popen([*COMMAND, "logs", "-f", out], stdout=subprocess.PIPE, text=True)
            assert follower.stdout.readline() == "started\n"
        finally:
            run.send_signal(signal.SIGINT)
        assert "The same command goes on" in run.stderr.read()
    follower.communicate(timeout=60)
    assert (run.returncode, follower.returncode) == (130, 0)
    assert "Nothing is running this sweep" in cli("status", out, "--watch").out


def test_a_closed_pipe_is_quiet(tmp_path):
    file = write(tmp_path / "sweep.yaml", manifest(**SPEC | {"seeds": list(range(2000))}))
    with subprocess.Popen([*COMMAND, "plan", file], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as plan:
        plan.stdout.readline()
        plan.stdout.close()
        assert (plan.stderr.read(), plan.wait()) == (b"", 0)


@pytest.mark.parametrize("command", [["trials"], ["trials", "-o", "csv"], ["logs"], ["status"]])
def test_text_stays_text_on_a_terminal(hostile, command):
    shown = on_terminal(*command, hostile)
    assert "[blink]" in shown
    assert shown.replace("\n", "").isprintable()


def test_text_stays_text_in_csv_and_json(hostile):
    rows = csv.DictReader(io.StringIO(cli("trials", hostile, "-o", "csv").out, newline=""))
    assert [row["parameters.note"] for row in rows] == ["'=SUM(A1)", *TEXTS[1:]]
    assert [each["parameters"]["note"] for each in cli("trials", hostile, "-o", "json").json()] == TEXTS


def test_a_wide_table_folds_on_a_terminal_but_not_in_a_pipe(tmp_path):
    parameters = {f"parameter_{index}": {"expr": "gamma / 3"} for index in range(8)} | {"gamma": {"grid": [0.99995, 1]}}
    file = write(tmp_path / "sweep.yaml", manifest(parameters=parameters, steps=1, trainer=shell("")))
    shown = on_terminal("plan", file)
    assert max(map(len, shown.splitlines())) <= 80
    assert (shown.count("parameter_7="), shown.count("gamma=0.99995")) == (2, 1)
    assert len(cli("plan", file).out.splitlines()[0].split()) == 11


def test_a_populations_schedule_follows_its_lineage(tmp_path):
    def learn(parameters, seed, step, weight):
        return weight + parameters["x"], weight + parameters["x"]

    spec = {"parameters": {"x": {"uniform": [0, 1]}}, "samples": 4, "seeds": [1, 2], "steps": 100}
    out = save(Simulation(spec | {"scheduler": {"pbt": {"interval": 10}}}, learn).run(), tmp_path)
    stretches = cli("schedule", out, "-o", "json").json()
    earned = sum((each["until"] - each["start"]) / 10 * each["parameters"]["x"] for each in stretches)
    assert earned / 2 == pytest.approx(cli("results", out, "-o", "json").json()[0]["score"])
    rounds = cli("lineage", out, "-o", "json").json()
    assert (len(rounds), sum(bool(each["donor"]) for each in rounds)) == (80, 18)
    assert cli("schedule", out).out.split()[:5] == ["TRIAL", "START", "UNTIL", "MEMBER", "x"]
