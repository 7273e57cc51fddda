import pytest

from rlsweep_core.control.decide import enact
from rlsweep_core.control.events import Noted
from rlsweep_core.control.journal import Deposed, Reader, Writer
from rlsweep_core.errors import Damaged, NotFound, SweepError
from tests.support.simulation import MemoryStore


def note(writer, key):
    writer.append(enact(writer.state, [Noted(key, True)]))


def notes(store):
    return list(Reader(store).refresh().notes)


def test_a_deposed_writer_may_not_act_and_its_tail_is_left_out():
    store = MemoryStore()
    old = Writer(store)
    note(old, "before")
    new = Writer(store)
    with pytest.raises(Deposed):
        note(old, "late")
    note(new, "after")
    assert notes(store) == ["before", "after"]


def test_a_reader_that_saw_a_tail_which_is_cut_starts_again():
    store = MemoryStore()
    note(Writer(store), "kept")
    elsewhere = MemoryStore(dict(store.objects))
    note(Writer(store), "cut")
    reader = Reader(store)
    reader.refresh()
    for _ in range(2):
        note(Writer(elsewhere), "new")
    store.objects.update(elsewhere.objects)
    assert list(reader.refresh().notes) == ["kept", "new"]


def checkpointed():
    store = MemoryStore()
    writer = Writer(store)
    for key in "abc":
        note(writer, key)
        writer.checkpoint()
    note(writer, "d")
    return store


def test_a_damaged_checkpoint_gives_way_to_the_one_before():
    store = checkpointed()
    store.put(store.keys("checkpoints")[-1], b"{")
    assert notes(store) == list("abcd")


def test_a_gap_is_an_error_and_never_a_shorter_history():
    store = checkpointed()
    store.delete(store.keys("checkpoints"))
    with pytest.raises(Damaged, match="missing"):
        notes(store)


def test_a_reader_catches_up_across_pruning():
    store = MemoryStore()
    writer, reader = Writer(store), Reader(store)
    reader.refresh()
    for key in "abc":
        note(writer, key)
        writer.checkpoint()
    assert list(reader.refresh().notes) == list("abc")


def test_a_listing_that_misses_an_entry_being_written_is_no_damage():
    store = MemoryStore()
    writer, keys = Writer(store), store.keys
    for key in "ab":
        note(writer, key)
    missed = [keys("journal")[1]]

    def listing(folder):
        hidden = missed.pop() if missed and folder == "journal" else None
        return [key for key in keys(folder) if key != hidden]

    store.keys = listing
    assert notes(store) == ["a", "b"]


def test_another_format_is_refused_and_left_alone():
    store = MemoryStore({"format.json": b'{"format": 2}'})
    with pytest.raises(SweepError, match="format 2"):
        Writer(store)
    assert list(store.objects) == ["format.json"]


def test_an_empty_store_is_no_sweep():
    with pytest.raises(NotFound, match="no sweep"):
        notes(MemoryStore())
