from contextlib import closing

import pytest

from rlsweep_core.programs.metrics import Metrics
from rlsweep_core.programs.readers import pairs
from rlsweep_core.spec.program import MetricSources
from tests.support.legs import Leg

TWO_ROWS = [{"step": 1, "return": 1.5}, {"step": 2, "return": -2}]


def read(folder, name, *versions, **sources):
    """The rows of a file that held each of these in turn."""
    leg, path = Leg({}, 10), folder / name
    metrics = Metrics(leg, MetricSources(**sources), folder / "metrics.jsonl")
    for content in versions:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        metrics.follow(folder, [name])
        metrics.poll()
    metrics.poll(final=True)
    metrics.close()
    return leg.rows


FIRST, SECOND = '{"step": 1, "return": 1.5}', '{"step": 2, "return": -2}'
JSON_LINES = {
    "no last line end": [f"{FIRST}\n{SECOND}"],
    "from Windows": [f"\ufeff{FIRST}\r\n\r\n{SECOND}\r\n"],
    "half a last line": [f'{FIRST}\n{SECOND}\n{{"step": 3, "return": 1'],
    "a line in two writes": [f"{FIRST}\n{SECOND[:9]}", f"{FIRST}\n{SECOND}\n"],
    "overwritten": [f"{FIRST}\n", f"{SECOND}\n"],
    "text among numbers": [f'{FIRST}\n[]\n{{"step": "2", "return": "-2", "note": "x", "all": [1], "no": null}}\n'],
    "impossible steps": [f'{FIRST}\n{{"step": NaN, "return": 0}}\n{{"step": -1, "return": 0}}\n{SECOND}\n'],
}
CSV = {
    "plain": ["t,return\n1,1.5\n2,-2"],
    "from a spreadsheet": ["\ufeffsep=;\r\nt;return\r\n1;1,5\r\n;\r\n2;-2\r\n"],
    "tabs, spaces and a comment": ['#{"a": 1}\nt\t return\n1\t 1.5\n2\t -2\n'],
    "under a title": ["Run 7\n\nt,return\n1,1.5\n2,-2\n"],
    "quoted text": ['t,note,return\n1,"a,\n""b""",1.5\n2,5",-2\n'],
    "half a last row": ["t,return,note\n1,1.5,\n2,-2,\n3,1"],
    "rewritten with a new column": ["t,return\n1,1.5\n", "t,return,new\n1,1.5,\n2,-2,\n"],
    "rewritten slowly": ["t,return\n1,1.5\n", "", "t,return\n1,1.5\n2,-2\n"],
}


@pytest.mark.parametrize("versions", JSON_LINES.values(), ids=JSON_LINES)
def test_json_lines(tmp_path, versions):
    assert read(tmp_path, "metrics.jsonl", *versions) == TWO_ROWS


@pytest.mark.parametrize("versions", CSV.values(), ids=CSV)
def test_csv(tmp_path, versions):
    assert read(tmp_path, "progress.csv", *versions, csv="*.csv", step="t") == TWO_ROWS


@pytest.mark.parametrize(
    "text",
    [
        'step,return\n"1,000","-2,500.5"\n',
        "step;return\n1.000;-2.500,5\n",
        "step;return\n1000;-2500.500\n",
        "step\treturn\n1,000\t-2,500.5\n",
        "step\treturn\n1.000\t-2500,5\n",
    ],
)
def test_thousands_in_a_csv_file(tmp_path, text):
    rows = read(tmp_path, "a.csv", text, csv="a.csv")
    assert rows == [{"step": 1000, "return": -2500.5}]


def test_without_steps_only_the_last_values_are_at_the_end(tmp_path):
    rows = read(tmp_path, "metrics.jsonl", '{"return": 1}\n{"return": 2}\n{"a": {"b": 3}}\n{"a": {"b": 4}}\n')
    assert rows == [{"step": 0, "return": 1}, {"step": 0, "a/b": 3}, {"step": 10, "return": 2, "a/b": 4}]


LINES = {
    "step=3 loss=1e-3, eval/return=-2.": {"step": 3, "loss": 1e-3, "eval/return": -2},
    "INFO {a=.5} (b = 2) | c=97%": {"a": 0.5, "b": 2, "c": 97},
    "\x1b[1mreturn=4\x1b[0m steps=10,000": {"return": 4, "steps": 10_000},
    "--lr=3 version=1.2.3 name=info size=3GB at=12:30 x=1,5": {},
}


@pytest.mark.parametrize(("line", "values"), LINES.items())
def test_pairs_in_output(line, values):
    assert pairs(line) == values


def test_tensorboard_tags_of_one_step_make_one_row(tmp_path):
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter
    from tensorboard.util.tensor_util import make_tensor_proto

    values = [
        (1, {"tag": "return", "simple_value": 1.5}),
        (1, {"tag": "loss", "tensor": make_tensor_proto(0.25)}),
        (1, {"tag": "note", "tensor": make_tensor_proto("text")}),
        (2, {"tag": "return", "simple_value": 0}),
        (3, {"tag": "return", "simple_value": 9}),
    ]
    with (tmp_path / "whole").open("wb") as file:
        for step, value in values:
            RecordWriter(file).write(Event(step=step, summary={"value": [value]}).SerializeToString())
    whole = (tmp_path / "whole").read_bytes()
    rows = read(tmp_path, "events.out.tfevents.1", whole[:20], whole[:50], whole[:-5])
    assert rows == [{"step": 1, "return": 1.5, "loss": 0.25}, {"step": 2, "return": 0}]


def read_folders(tmp_path, metric, **folders):
    """Each folder gets an event file of one name, with a time and a value of `loss`."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

    for name, (time, value) in folders.items():
        (tmp_path / name).mkdir()
        with closing(RecordWriter(str(tmp_path / name / "tfevents"))) as writer:
            summary = {"value": [{"tag": "loss", "simple_value": value}]}
            writer.write(Event(wall_time=time, step=10, summary=summary).SerializeToString())
    leg = Leg({}, 10, metric=metric)
    metrics = Metrics(leg, MetricSources(), tmp_path / "metrics.jsonl")
    metrics.follow(tmp_path, [f"{name}/tfevents" for name in folders])
    metrics.poll(final=True)
    metrics.close()
    return leg.rows, metrics.confusion


def test_an_objective_in_two_folders_is_not_averaged(tmp_path):
    _, confusion = read_folders(tmp_path, "loss", train=(1, 1), validation=(2, 5))
    assert "objective.metric: validation/loss" in confusion


def test_the_objective_can_name_its_folder(tmp_path):
    found = read_folders(tmp_path, "validation/loss", train=(1, 1), validation=(2, 5))
    assert found == ([{"step": 10, "loss": 1, "validation/loss": 5}], None)


def test_a_copy_of_an_event_file_is_read_once(tmp_path):
    assert read_folders(tmp_path, "loss", logs=(1, 3), copy=(1, 3)) == ([{"step": 10, "loss": 3}], None)
