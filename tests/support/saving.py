"""Takes a trial's snapshots the whole way to a store, through a worker's own parts but without its processes."""

from rlsweep_core.control.messages import Briefing, Leg
from rlsweep_core.store import open_store
from rlsweep_core.worker.assignment import LaneAssignment, Ticket
from rlsweep_core.worker.outbox import Outbox
from rlsweep_core.worker.recorder import Recorder
from rlsweep_trainer.snapshots import to_files


class Saver:
    writer = "000001-00000000"

    def __init__(self, folder, resume=None):
        self.store, self.scratch = open_store(folder / "store"), folder
        self.record, self.stored = resume, []
        """The last record, and the key and size of everything that was put."""
        leg = Leg(resume.leg + 1 if resume else 1, "trial", 1, {}, budget=1, after=0, until=1, resume=resume)
        briefing = Briefing("return", "steps", None, None)
        self.recorder = Recorder(leg, briefing, self, folder)
        ticket = Ticket(leg, briefing, None, None)
        self._leg = LaneAssignment(ticket, lambda _, save: self.recorder.record(save), lambda _: False, folder)

    def save(self, trial):
        self._leg.save(trial.steps, to_files(trial, self.scratch))

    def post(self, parcel):
        sizes = {blob.key: blob.size for blob in parcel.record.blobs()}
        self.record = parcel.record
        self.stored += [(key, sizes[key]) for key in parcel.objects]
        with Outbox(self.store, self.writer) as outbox:
            outbox.post(parcel)
