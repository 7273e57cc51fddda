"""The replay buffer: what it keeps, what it draws, and what saving it costs."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from rlsweep_core.errors import Damaged
from rlsweep_core.store import blobs
from rlsweep_trainer.algorithms.ddpg import DDPG
from rlsweep_trainer.off_policy.replay import Replay
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.off_policy import CHUNK_STEPS
from rlsweep_trainer.snapshots import Snapshot
from tests.support.saving import Saver


def count_on(replay, count):
    """Add rows that hold their own numbers."""
    numbers = np.arange(replay.added, replay.added + count, dtype=np.float32)
    replay.add(numbers[:, None].repeat(replay.rows.shape[1], 1))
    return replay


def drawn(replay, count=2000):
    return replay.rows[replay.places(np.random.default_rng(0), count), -1].astype(int).tolist()


def through_files(replay, folder, capacity):
    folder.mkdir()
    for name, path in replay.files(folder.parent).items():
        path.rename(folder / name)
    restored = Replay(2, capacity, 4)
    restored.arrays()["replay.span"][:] = replay.arrays()["replay.span"]
    restored.restore(folder)
    return restored


@pytest.mark.parametrize("capacity", [1, 8, 10])
def test_it_draws_evenly_from_the_latest_rows_and_the_same_once_restored(capacity, tmp_path):
    replay = restored = Replay(2, capacity, 4)
    for count in (1, 3, 2, 9, 1, 40, 4, 3):
        for each in {replay, restored}:
            count_on(each, count)
        restored = through_files(restored, tmp_path / str(replay.added), capacity)
        counts = Counter(drawn(replay))
        assert sorted(counts) == list(range(replay.added)[-capacity:])
        assert max(counts.values()) < 1.4 * min(counts.values())
        assert drawn(restored) == drawn(replay)


@pytest.mark.parametrize(("capacity", "oldest"), [(3, 22), (100, 13)])
def test_its_capacity_may_change_between_legs(capacity, oldest, tmp_path):
    restored = through_files(count_on(Replay(2, 10, 4), 23), tmp_path / "saved", capacity)
    assert set(drawn(count_on(restored, 2))) == set(range(oldest, 25))


@pytest.mark.parametrize("damage", [b"", b"nonsense", np.zeros((3, 2)), np.array([[{}] * 2] * 4)], ids=range(4))
def test_a_damaged_chunk_is_named(damage, tmp_path):
    restored = through_files(count_on(Replay(2, 10, 4), 6), tmp_path / "saved", 10)
    path = tmp_path / "saved/replay-000000.npy"
    path.write_bytes(damage) if isinstance(damage, bytes) else np.save(path, damage)
    with pytest.raises(Damaged, match=path.name):
        restored.restore(path.parent)


def test_a_full_chunk_is_stored_once_even_across_a_restart_and_read_once_in_a_leg(tmp_path, monkeypatch):
    settings = resolve({"algorithm": "ddpg", "env": "Pendulum-v1", "hidden_sizes": [], "buffer_size": 2 * CHUNK_STEPS})
    read, describe = [], blobs.describe
    monkeypatch.setattr(blobs, "describe", lambda key, data: (read.append(key), describe(key, data))[1])
    trial, first = DDPG(settings, 1), Saver(tmp_path)
    trial.envs[0].begin(0)
    for count in (CHUNK_STEPS, 5, CHUNK_STEPS, 5):
        count_on(trial.replay, count)
        first.save(trial)
    assert sum(key.endswith("replay_000000.npy") for key in read) == 1

    resumed, second = DDPG(settings, 1), Saver(tmp_path, first.record)
    Snapshot.read(second.recorder.fetch().snapshot).resume(resumed)
    assert drawn(resumed.replay) == drawn(trial.replay)
    for count in (5, CHUNK_STEPS, 5):
        count_on(resumed.replay, count)
        second.save(resumed)
    full = [key[-10:-4] for key, size in first.stored + second.stored if size > trial.replay.rows[:CHUNK_STEPS].nbytes]
    assert full == ["000000", "000001", "000002"]
    assert [name[-5] for name in second.record.snapshot if name.startswith("replay")] == ["1", "2", "3"]
    assert len(list(resumed.replay._folder.iterdir())) == 2


def test_a_donors_buffer_is_not_fetched(tmp_path):
    trial, saver = DDPG(resolve({"algorithm": "ddpg", "env": "Pendulum-v1", "hidden_sizes": []}), 1), Saver(tmp_path)
    trial.envs[0].begin(0)
    count_on(trial.replay, 5)
    saver.save(trial)
    saver.recorder.leg = replace(saver.recorder.leg, donor=saver.record.snapshot)
    ticket = saver.recorder.fetch()
    assert {path.name for path in ticket.donor.iterdir()} == saver.record.snapshot.keys() - {"replay-000000.npy"}
