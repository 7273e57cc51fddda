"""Real processes in one lane."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rlsweep_core.programs import archives, attempt, files, folder, linux
from tests.support.cluster import until

ONE = """say '{"return": 1}'"""
SNAPSHOT = 'snapshot() { echo "$1" >"$RLSWEEP_SNAPSHOT"; read -r _ <"$RLSWEEP_SNAPSHOT.done"; }\n'


def unpacked(leg, name, tmp_path, step=None):
    archives.extract(leg.write(tmp_path / "unpacked", step) / name, tmp_path / name)
    return {str(p.relative_to(tmp_path / name)): p.read_text() for p in (tmp_path / name).rglob("*") if p.is_file()}


def alive(pid):
    return linux.read(Path(f"/proc/{pid}/stat")).rpartition(") ")[2][:1] not in ("", "Z")


def test_one_report_is_the_result_and_empty_folders_cost_nothing(program):
    leg = program(ONE)()
    assert (leg.outcome, leg.rows, leg.saves, leg.output) == ("finished", [{"step": 10, "return": 1}], {10: {}}, b"")


def test_values_reach_the_program_exactly(program):
    values = {"a": "two words 'q' \"d\" $(X) $$ {{seed}} \\n é", "b": [1, "x"], "c": False, "d": None, "e": 1e-5}
    script = (
        "import json, os, sys; print(json.dumps([sys.argv[1:], json.load(open(os.environ['RLSWEEP_PARAMETERS']))]))"
    )
    words = ["{{a}}", "{{b}}", "-{{ c }}", "{{d}}", "{{e}}", "{{seed}}/{{steps}}/{{start}}/{{until}}"]
    leg = program([sys.executable, "-c", script, *words])(values, budget=20)
    assert json.loads(leg.output) == [[values["a"], '[1,"x"]', "-false", "null", "1e-05", "1/20/0/10"], values]


FAILURES = {
    "exit code": (f"{ONE}; echo oh no >&2; exit 3", "exited with code 3. Its last output:\noh no"),
    "signal": (f"{ONE}; kill -SEGV $$", "killed by signal 11"),
    "killed with memory to spare": ("kill -KILL $$", "killed by signal 9"),
    "other names": ("""say '{"reward": 1, "loss": 2}'""", "objective 'return'. It reported: loss, reward."),
    "silence": ("true", "It reported nothing"),
    "not JSON": ("say \"{'return': 1}\"", "is not a JSON object: {'return': 1}"),
    "steps in another unit": (
        r"""for step in 0 500 1000; do say "{\"step\": $step, \"return\": 1}"; done; sleep 99""",
        "with a budget of 10 it would be scored by its first value",
    ),
    "no such command": (["no-such-program"], "'no-such-program' could not be started: No such file"),
    "unsplit command": (["python train.py"], "give each argument as an item"),
}


@pytest.mark.parametrize(("command", "reason"), FAILURES.values(), ids=FAILURES)
def test_a_failure_says_why(program, command, reason):
    leg = program(command)()
    assert leg.outcome == "failed"
    assert reason in leg.reason


def test_a_kill_for_want_of_memory_is_the_packs_matter(program, monkeypatch):
    monkeypatch.setattr(linux, "memory_kills", iter([4, 5]).__next__)
    with pytest.raises(MemoryError):
        program("kill -KILL $$")()


def test_a_time_limit_ends_a_hung_program_and_its_children(program, monkeypatch):
    monkeypatch.setattr(attempt, "HUNG_GRACE_SECONDS", 0)
    leg = program("trap '' TERM; setsid sleep 99 & echo $!; sleep 99", timeLimitSeconds=1)()
    assert "ended after 1 s" in leg.reason
    assert not alive(int(leg.output))


def test_nothing_outlives_a_lane_that_is_killed(tmp_path):
    script = """if True:
        import pathlib, sys
        from rlsweep_core.programs.keeper import Keeper, Launch
        keeper = Keeper()
        keeper.start(Launch(["sh", "-c", "setsid sleep 99 & echo $$ $! >new; mv new pids; sleep 99"], ".", {}))
        keeper.result()"""
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True) as lane:
        until(Path("pids").exists, every=0.02)
        os.killpg(lane.pid, signal.SIGKILL)
    pids = Path("pids").read_text().split()
    assert until(lambda: not any(map(alive, pids)), timeout=20, every=0.02)


def test_a_signalled_program_that_exits_0_is_not_finished_but_its_snapshot_counts(program, tmp_path):
    script = """trap 'echo saved >"$RLSWEEP_DIR/state"; snapshot 3; exit 0' TERM
        say '{"step": 3, "return": 1}'; while :; do sleep 0.05; done"""
    leg = program(SNAPSHOT + script, resumable=True)(interrupt_at=3)
    assert (leg.outcome, list(leg.saves)) == (None, [3, -1])
    assert unpacked(leg, files.KEPT, tmp_path) == {"state": "saved\n"}


def test_a_snapshot_covers_just_what_came_before_it(program, tmp_path, monkeypatch):
    script = """cd "$RLSWEEP_DIR"; [ -f log.csv ] || echo step,return >log.csv; step=$RLSWEEP_START
        while [ $step -lt $RLSWEEP_UNTIL ]; do step=$((step + 1)); echo $step,7 >>log.csv; snapshot $step; done"""
    run = program(SNAPSHOT + script, resumable=True, metrics={"csv": "log.csv"})
    covered, save = [], type(first := run(until=3)).save
    monkeypatch.setattr(type(first), "save", lambda leg, *args: (covered.append(len(leg.rows)), save(leg, *args)))
    second = run(start=1, until=4, snapshot=first.write(tmp_path / "1", 1))
    assert ([row["step"] for row in second.rows], covered) == ([2, 3, 4], [1, 2, 3, 3])


def test_a_program_cut_short_at_its_last_step_gets_to_end(program, tmp_path):
    run = program(SNAPSHOT + f"[ $RLSWEEP_START = 0 ] && {ONE} && snapshot 10 && exit 1; echo end", resumable=True)
    second = run(start=10, snapshot=run().write(tmp_path / "saved", 10))
    assert (second.outcome, second.output) == ("finished", b"end\n")


def test_later_legs_get_the_folder_and_keep_earlier_files(program, tmp_path):
    run = program(f'echo {{{{who}}}} >>"$RLSWEEP_DIR/log"; echo x >out-$RLSWEEP_START; {ONE}', resumable=True)
    own, other = (run({"who": who}).write(tmp_path / who) for who in ("own", "other"))
    passed = run({"who": "none"}, start=12, snapshot=own)
    assert (passed.rows, list(passed.saves)) == ([], [12])
    assert unpacked(passed, files.KEPT, tmp_path) == {"log": "own\n"}
    copied = run({"who": "next"}, start=10, until=20, snapshot=own, donor=other)
    assert unpacked(copied, files.KEPT, tmp_path) == {"log": "other\nnext\n"}
    assert set(unpacked(copied, files.WORK, tmp_path)) == {"out-0", "out-10"}


def test_trials_see_the_source_but_change_neither_it_nor_each_other(program, source, tmp_path):
    (source / "logs").mkdir()
    for name in ("result", "gone", "untouched"):
        (source / name).write_text("old\n")
    (source / "alias").symlink_to("result")
    run = program("cat result gone; ls logs; ls $RLSWEEP_DIR; echo new >alias; rm gone; echo 1 >logs/a; exit 1")
    legs = [run(), run()]
    assert [leg.output for leg in legs] == [b"old\nold\n"] * 2
    assert unpacked(legs[1], files.WORK, tmp_path) == {"result": "new\n", "logs/a": "1\n"}
    assert ((source / "result").read_text(), list((source / "logs").iterdir())) == ("old\n", [])


def test_rows_of_a_run_by_hand_are_not_the_trials(program, source):
    (source / "log.csv").write_text("step,return\n10,99\n")
    assert program("echo 10,1 >>log.csv", metrics={"csv": "log.csv"})().rows == [{"step": 10, "return": 1}]


def test_what_is_too_large_to_copy_can_still_be_read(program, source, monkeypatch):
    monkeypatch.setattr(folder, "MAX_COPIED_FILES", 2)
    (source / "data").mkdir()
    for name in "abc":
        (source / "data" / name).write_text(name)
    leg = program(f"[ -L data ] && cat data/* && {ONE}")()
    assert (leg.output, leg.files) == (b"abc", {})
    assert "files in data/ were not read" in program("true")().reason


def test_a_hidden_folder_is_the_trials_own(program, source):
    (source / ".logs").mkdir()
    leg = program("printf 'return\\n4\\n' >.logs/a.csv", metrics={"csv": "a.csv"})()
    assert (leg.rows, list((source / ".logs").iterdir())) == ([{"step": 10, "return": 4}], [])


def test_a_log_that_travels_in_the_snapshot_gives_no_row_twice(program, tmp_path):
    script = """cp "$RLSWEEP_DIR/log.csv" . || echo step,return >log.csv
        echo $RLSWEEP_UNTIL,7 >>log.csv; cp log.csv "$RLSWEEP_DIR" """
    run = program(script, resumable=True, metrics={"csv": "log.csv"})
    first = run(until=1, budget=2)
    second = run(start=1, until=2, snapshot=first.write(tmp_path / "1"))
    assert [row["step"] for row in first.rows + second.rows] == [1, 2]


@pytest.mark.parametrize(("visible", "gpu", "given"), [(None, 1, "1"), ("4,GPU-b", 1, "GPU-b"), ("0", None, "")])
def test_a_program_gets_its_share_of_the_machine(program, monkeypatch, visible, gpu, given):
    for name in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert program("echo $CUDA_VISIBLE_DEVICES/$OMP_NUM_THREADS", gpu=gpu, cpus=3)().output.decode() == f"{given}/3\n"
