"""A whole sweep in one thread: the real controller, journal and recorder, on a store in memory, with seeded faults."""

import json
import random
import tempfile
from collections import Counter, deque
from pathlib import Path

from rlsweep_core.control.controller import Controller
from rlsweep_core.control.journal import Deposed
from rlsweep_core.control.messages import Live, Offer, Report
from rlsweep_core.control.observation import Placement, Sighting
from rlsweep_core.errors import NotFound, StoreError
from rlsweep_core.reading import StoredSweep
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_core.store import Store, layout
from rlsweep_core.store.base import MAX_READ, checked
from rlsweep_core.store.codec import encode
from rlsweep_core.training import Profile
from rlsweep_core.worker.assignment import LaneAssignment, Save
from rlsweep_core.worker.orders import Orders
from rlsweep_core.worker.recorder import Recorder


class MemoryStore(Store):
    """`hazard` is called before and after every change, and may raise."""

    def __init__(self, objects=None, prefix="", hazard=lambda: None):
        self.objects = {} if objects is None else objects
        self.prefix, self.hazard, self.address = prefix, hazard, f"memory:{prefix}"

    def put(self, key, data):
        self.hazard()
        self.objects[self.prefix + checked(key)] = data if isinstance(data, bytes) else data.read_bytes()
        self.hazard()

    def get(self, key, *, limit=MAX_READ):
        if self.prefix + checked(key) not in self.objects:
            raise NotFound(key)
        return self.objects[self.prefix + key]

    def download(self, key, path):
        path.write_bytes(self.get(key))

    def keys(self, folder):
        start = f"{self.prefix}{folder}/" if folder else self.prefix
        return sorted(key[len(self.prefix) :] for key in self.objects if key.startswith(start))

    def delete(self, keys):
        for key in list(keys):
            self.hazard()
            self.objects.pop(self.prefix + checked(key), None)

    def within(self, folder):
        return MemoryStore(self.objects, f"{self.prefix}{folder}/", self.hazard)


class AnyParameters:
    """A checker that takes whatever it is given."""

    def check(self, parameters):
        task = {name: parameters[name] for name in ("env",) if name in parameters}
        return Profile(dict(parameters), task, batch="all", shape={}, objective=("return", "maximize"))


def drift(parameters, seed, step, weight):
    """The default lesson: every step adds to the weight, so a step lost or repeated shows in the end."""
    weight += random.Random(f"{sorted(parameters.items())} {seed} {step}").random()
    return weight, weight


class Crash(Exception):
    """Raised by a lesson: the whole worker dies, with this cause."""


class Pod:
    """One process of a worker. Its writes happen one at a time, so it can die between any two."""

    def __init__(self, simulation, worker):
        self.simulation, self.store = simulation, simulation.store
        self.writer = layout.writer(worker, f"{simulation.random.getrandbits(32):08x}")
        self.orders = Orders(self.store, worker)
        self.writes, self.reports, self.order = deque(), 0, 0
        self.legs, self.known, self.cancelled = {}, set(), set()
        self.stopping, self.ended = False, None
        self._report(Report(host={"machine": "simulated"}))

    def post(self, parcel):
        self.writes.extend(parcel.objects.items())
        if parcel.record:
            self._report(Report([parcel.record]))

    def _report(self, report):
        self.writes.append((layout.report(self.writer, self.reports), encode(report)))
        self.reports += 1

    def tick(self):
        for _ in range(self.simulation.random.randint(1, 8) if self.simulation.faults else len(self.writes)):
            if self.writes:
                self.store.put(*self.writes.popleft())
        if self.writes:
            return
        if self.stopping and not self.legs:
            self.ended = "disrupted"
            return
        self._follow()
        try:
            for number in list(self.legs):
                self._iterate(number)
        except Crash as crash:
            self.ended = str(crash)
        if self.simulation.offers:
            offer = (
                Offer(self.order, tuple(self.legs), True, self.simulation.idle_lanes) if len(self.legs) > 1 else None
            )
            self.store.put(layout.live(self.writer), encode(Live(self.simulation.now, 0, None, {}, offer)))

    def _follow(self):
        order = None if self.stopping else self.orders.poll()
        self.stopping |= self.orders.dismissed
        self.order = order.number if order else self.order
        for leg in order.legs if order else ():
            if leg.cancelled:
                self.cancelled.add(leg.id)
            if leg.id not in self.known:
                self.known.add(leg.id)
                self._begin(Recorder(leg, order.briefing, self, self.simulation.scratch / self.writer))

    def _begin(self, recorder):
        if ticket := recorder.fetch():

            def send(_, message):
                (recorder.record if isinstance(message, Save) else recorder.add)(message)

            leg = LaneAssignment(ticket, send, lambda number: self.stopping or number in self.cancelled, Path())
            origin = leg.donor or leg.snapshot
            self.legs[ticket.leg.id] = leg, leg.start, json.loads((origin / "weight").read_text()) if origin else 0.0
        recorder.close()

    def _iterate(self, number):
        leg, step, weight = self.legs.pop(number)
        if step < leg.until and not leg.interrupted:
            step += self.simulation.stride
            self.simulation.iterations[leg.trial] += 1
            try:
                weight, value = self.simulation.learn(leg.parameters, leg.seed, step, weight)
            except ValueError as error:
                return leg.fail(str(error))
            leg.report(step, {leg.metric: value})
        files = {"weight": json.dumps(weight).encode()}
        if step >= leg.until:
            return leg.finish(step, files)
        if self.simulation.saves and (leg.interrupted or leg.wants_snapshot(step)):
            leg.save(step, files)
        if leg.interrupted:
            return leg.release()
        self.legs[number] = leg, step, weight
        return None


class Simulation:
    """Use as `Simulation(spec).run()`, or `tick` it.

    `learn(parameters, seed, step, weight) -> weight, objective` is one iteration of `stride` steps. The weight is any
    JSON value, 0.0 at first. It may raise `ValueError` (the leg fails) or `Crash`. `faults` is the chance, at each tick
    and write, of each fault that must cost nothing. `restarts` replaces the controller after every pass.
    """

    offers, idle_lanes = False, 0
    """Whether a pod offers its legs to other CPUs, and how many of its own it then says are idle."""

    def __init__(self, spec, learn=drift, *, stride=10, seed=0, faults=0.0, restarts=False, checker=None, sweeps=None):
        self.learn, self.stride, self.faults, self.restarts = learn, stride, faults, restarts
        self.random = random.Random(seed)
        self.checker, self.sweeps = checker or AnyParameters(), sweeps or {}
        self.store = MemoryStore()
        self.jobs: dict[int, list[Pod]] = {}
        self.started, self.iterations = [], Counter()
        self.now, self.retry, self.status = 1000.0, "", None
        self._scratch = tempfile.TemporaryDirectory()
        self.scratch = Path(self._scratch.name)
        self.controllers = [self._controller()]
        self._overlapping = False
        self.edit(spec)

    def edit(self, spec):
        self.spec = parse_spec(spec)
        self.saves = not self.spec.program or self.spec.program.resumable

    def _controller(self):
        store = MemoryStore(self.store.objects, hazard=self._hazard)
        return Controller(store, lambda _: self.checker, lambda name: self.sweeps[name])

    def _strikes(self, weight=1.0):
        return self.faults and self.random.random() < self.faults * weight

    def _hazard(self):
        if self._strikes(0.1):
            raise StoreError("away")
        if self._strikes(0.1) and not self._overlapping:
            # A second controller makes a whole pass between two writes of the first, which then goes on.
            self._overlapping = True
            self.controllers = [self.controllers[-1], self._controller()]
            self._pass(self.controllers[-1])
            self._overlapping = False

    def tick(self):
        self.now += 1
        self.status = None
        if self.restarts or self._strikes():
            self.controllers = [self._controller()]
        self._pass(self.random.choice(self.controllers))
        jobs = list(self.jobs.items())
        self.random.shuffle(jobs)
        for number, pods in jobs:
            self._disturb(number, pods)
            for pod in pods:
                if not pod.ended and not self._strikes(5):
                    pod.tick()

    def _pass(self, controller):
        seen = {number: self._sighting(pods) for number, pods in self.jobs.items()}
        try:
            controller.configure(self.spec, self.now)
            result = controller.step(seen, Placement.of(self.spec), self.now, retry=self.retry)
        except (StoreError, Deposed):
            return
        self.status = result.status
        if self._strikes():  # it died before it acted
            return
        for number in result.start:
            if number not in self.jobs:
                self.jobs[number] = [Pod(self, number)]
                self.started.append(number)
        for number in result.stop:
            for pod in self.jobs.get(number, ()):
                pod.stopping = True
        for number in result.remove:
            self.jobs.pop(number, None)

    @staticmethod
    def _sighting(pods):
        return Sighting(pods[0].ended if all(pod.ended for pod in pods) else None, "last words")

    def _disturb(self, number, pods):
        if self._strikes(0.3):
            self.random.choice(pods).stopping = True
        elif self._strikes(0.3):
            pod = self.random.choice(pods)
            pod.ended = pod.ended or "disrupted"
        elif self._strikes(0.2) and not pods[0].ended:
            pods.append(Pod(self, number))
        elif self._strikes(0.1):
            del self.jobs[number]

    def run(self, ticks=20_000):
        """Tick until nothing more will happen, and return the sweep as a reader sees it."""
        for _ in range(ticks):
            self.tick()
            if self.status and (self.status.phase.final or self.status.phase == "Suspended") and not self.jobs:
                return StoredSweep(self.store)
        raise AssertionError(f"still going after {ticks} ticks: {self.status}")


def outcome(sweep):
    """All that must not depend on faults or placement: each trial's state, history and final weight."""
    return {
        trial.id: (
            trial.state,
            [{name: value for name, value in row.items() if name != "seconds"} for row in sweep.history(trial)],
            {name: blob.digest for name, blob in ((trial.head and trial.head.snapshot) or {}).items()},
        )
        for trial in sweep.state.trials.values()
    }
