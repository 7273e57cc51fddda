import pytest

from rlsweep.report.logs import Log, read_curve
from rlsweep_core.errors import InvalidInput

SAME = {
    "clean": "step,reward\n10,1.5\n20,-2.5\n",
    "a byte order mark and Windows line ends": "\ufeffstep,reward\r\n10,1.5\r\n20,-2.5\r\n",
    "a comment first": '#{"t_start": 1.0, "env_id": "Hopper-v5"}\nstep,reward\n10,1.5\n20,-2.5\n',
    "tabs": "step\tother\treward\n10\t\t1.5\n20\t\t-2.5\n",
    "semicolons and decimal commas": "sep=;\nstep;reward\n10;1,5\n20;-2,5\n;\n",
    "spaces and quotes": 'step, "reward"\n10, "1.5"\n\n20 , -2.5',
    "rows without the score": "reward,step\n,5\nNA,6\n1.5,10\nnan,15\n-2.5,2e1\n",
    "a header for each resumed run": "step,reward\n10,1.5\nstep,reward\n20,-2.5\n",
    "a last line half written": "step,reward,loss\n10,1.5,0\n20,-2.5,0\n30,1",
}
REFUSED = {
    "": "empty",
    "step,return\n1,2\n": "no column 'reward'. The columns are: step, return",
    "step,reward\n": "has no row",
    "step,reward\n1,2\n2,high\n": "line 3, column 'reward': 'high' is not a plain number",
    'step,reward\n"1,000",2\n': "'1,000' is not a plain number",
    "step;reward\n1.000;2,5\n": "'1.000' is not a plain number",
    "reward,step\n#DIV/0!,1\n": "'#DIV/0!' is not a plain number",
    "step,reward\n1,2,5\n": "line 2 has 3 cells",
    "step,reward,reward\n1,2,3\n": "two columns are named 'reward'",
    "step,reward\n1000,1\n1000,2\n": "write sum:step",
    "step,reward\n9,1\n30,2\n12,3\n40,4\n": "write sum:step",
}


@pytest.mark.parametrize("name", SAME)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, name):
    (path := tmp_path / "progress.csv").write_bytes(SAME[name].encode())
    curve = read_curve(path, "step", "reward")
    assert (curve.steps, curve.values) == ([10, 20], [1.5, -2.5])


def test_episode_lengths_add_up_to_steps(tmp_path):
    (path := tmp_path / "monitor.csv").write_text('#{"t_start": 1.0}\nr,l,t\n9.0,9,0.1\n30.0,30,0.2\n12.0,12,0.3\n')
    curve = read_curve(path, "sum:l", "r")
    assert (curve.steps, curve.values) == ([9, 39, 51], [9, 30, 12])


@pytest.mark.parametrize("content", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, content):
    (path := tmp_path / "progress.csv").write_text(content)
    with pytest.raises(InvalidInput, match=r"progress\.csv") as error:
        read_curve(path, "step", "reward")
    assert REFUSED[content] in str(error.value)


def test_files_are_named_by_a_pattern_or_as_they_are(tmp_path):
    for name in ("a[1].csv", "b.csv"):
        (tmp_path / name).write_text(SAME["clean"])
    assert len(Log("", f"{tmp_path}/**/*.csv", "step", "reward").read()) == 2
    assert len(Log("", f"{tmp_path}/a[1].csv", "step", "reward").read()) == 1
    with pytest.raises(InvalidInput, match="No file matches"):
        Log("", f"{tmp_path}/*.txt", "step", "reward").read()
