"""A Sweep before it runs: from a file, or written in Python."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic.alias_generators import to_camel

from rlsweep.records import PlanRecords
from rlsweep_core.errors import InvalidInput
from rlsweep_core.plan import Plan
from rlsweep_core.spec import loading, model
from rlsweep_core.spec.space import expand
from rlsweep_operator.checking import checker_for

if TYPE_CHECKING:
    from rlsweep.runs import Run
    from rlsweep_core.schedulers.sources import Sources

Location = str | os.PathLike[str]

# The keys inside these are the user's, or Kubernetes's.
FREE_FORM = ("parameters", "pod", "resources")


class Sweep:
    """A space of parameters, and how to run and judge it. It never changes: `replace` makes another."""

    def __init__(self, name: str, **spec: Any) -> None:
        """`spec` has the fields of a file's `spec`, in camelCase or snake_case."""
        self._model = loading.parse_sweep(_manifest({"name": name}, _written(spec)))
        self._document: loading.Document | None = None

    @classmethod
    def load(cls, file: Location, name: str | None = None) -> Self:
        """The Sweep in a file. `name` chooses among several."""
        sweeps = cls.load_all(file)
        chosen = [sweep for sweep in sweeps if name in (None, sweep.name)]
        if len(chosen) != 1:
            raise InvalidInput(f"Choose one of the Sweeps in {file} by name: {', '.join(s.name for s in sweeps)}.")
        return chosen[0]

    @classmethod
    def load_all(cls, file: Location) -> list[Self]:
        return [cls._of(document.sweep, document) for document in loading.load(Path(file).expanduser())]

    @classmethod
    def _of(cls, parsed: model.Sweep, document: loading.Document | None = None) -> Self:
        sweep = cls.__new__(cls)
        sweep._model, sweep._document = parsed, document
        return sweep

    @property
    def name(self) -> str:
        return self._model.metadata.name

    @property
    def spec(self) -> model.SweepSpec:
        return self._model.spec

    def __repr__(self) -> str:
        return f"Sweep({self.name!r}{''.join(f', {key}={value!r}' for key, value in self.spec.to_dict().items())})"

    def to_dict(self) -> dict[str, Any]:
        """The Kubernetes object. Saved as JSON, it is a file that kubectl and `load` take."""
        return self._model.to_dict()

    def replace(self, name: str | None = None, **spec: Any) -> Self:
        """A copy with these fields. `parameters` are laid over the old ones name by name, and None removes."""
        before, changes = self.spec.to_dict(), _written(spec)
        if isinstance(changes.get("parameters"), dict):
            changes["parameters"] = before.get("parameters", {}) | changes["parameters"]
        metadata = self._model.metadata.to_dict() | {"name": name or self.name}
        return self._of(loading.parse_sweep(_manifest(metadata, before | changes)))

    def check(self) -> Plan | None:
        """Raise `InvalidInput` for whatever can be known to be wrong. There is no plan before `startFrom` resolves."""
        with self._locating(), self._checking_pod():
            return None if self.spec.start_from else expand(self.spec, checker_for(self.spec))

    def plan(
        self,
        against: "Run | None" = None,
        *,
        out: Location | None = None,
        code: Location | None = None,
        namespace: str | None = None,
        context: str | None = None,
    ) -> PlanRecords:
        """The trials. `against` a sweep that has started, each says whether this edit would keep, add or stop it.

        A name under `startFrom` is the folder beside `out` if that is given, and otherwise a Sweep in the cluster.
        """
        namespace = namespace or self._model.metadata.namespace
        if against is None:
            return PlanRecords(self._expand(None, out, namespace, context))
        from rlsweep import editing, listings

        state = against.refresh().state
        with self._shipping(code) as (sweep, _), self._locating():
            spec = editing.keeping_source(sweep.spec, state.spec)
            editing.check_against(state, spec, None)
            plan = self._expand(state.sources, out, namespace, context)
            editing.check_against(state, spec, plan)
            return listings.edited(plan, state, dropped=editing.dropped(state, spec, plan))

    def _expand(self, known: "Sources", out: Location | None, namespace: str | None, context: str | None) -> Plan:
        checker, sources = checker_for(self.spec), []
        with self._locating(), self._checking_pod():
            if start := self.spec.start_from:
                from rlsweep.opening import open_source
                from rlsweep_core.schedulers.sources import choose, described

                sources = described(known or choose(start, open_source(start.sweep, out, namespace, context)), checker)
            return expand(self.spec, checker, sources)

    def run(self, out: Location, *, code: Location | None = None, progress: bool = True) -> "Run":
        """Run it here to its end, going on from what the folder holds. It returns also if trials failed.

        `code` is a source folder: trials run in a copy of it, which is kept with the sweep.
        """
        from rlsweep import here
        from rlsweep.opening import open

        if "://" in str(out):
            raise InvalidInput(f"A run on this machine needs a folder, not {out}.")
        folder = Path(out).expanduser()
        with self._shipping(code) as (sweep, archive), self._locating():
            here.run(self.name, sweep.spec, folder, progress=progress, code=archive)
        return open(folder)

    def submit(
        self, *, code: Location | None = None, namespace: str | None = None, context: str | None = None
    ) -> "Run":
        """Create it in the cluster, or make the Sweep of that name equal to it. It does not wait for the trials."""
        plan, written = self.check(), self._model.metadata.namespace
        if namespace and written and namespace != written:
            raise InvalidInput(f"The Sweep {self.name} names the namespace {written}, not {namespace}.")
        from rlsweep.cluster.api import Api
        from rlsweep.cluster.submitting import submit

        with self._shipping(code) as (sweep, archive), self._locating():
            return submit(Api(context, namespace or written), sweep, plan, archive)

    @contextmanager
    def _checking_pod(self) -> Iterator[None]:
        """Raise what the operator would find wrong with `pod`, together with the block's own problems."""
        problems = []
        try:
            yield
        except InvalidInput as error:
            problems += error.problems
        if self.spec.pod:
            from rlsweep_operator.pod import parse_pod

            try:
                parse_pod(self.spec.pod)
            except InvalidInput as error:
                problems += error.problems
        if problems:
            raise InvalidInput(problems)

    def _locating(self) -> AbstractContextManager[object]:
        return self._document.locating() if self._document else nullcontext()

    @contextmanager
    def _shipping(self, code: Location | None) -> Iterator[tuple[model.Sweep, Path | None]]:
        """The Sweep with `trainer.code` set to the digest of a source folder, and its archive."""
        if code is None:
            yield self._model, None
            return
        from rlsweep_core.programs.source import pack

        archive, digest = pack(Path(code).expanduser())
        try:
            yield self.replace(trainer=self.spec.to_dict().get("trainer", {}) | {"code": digest})._model, archive
        finally:
            archive.unlink()


def _manifest(metadata: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    return {"apiVersion": model.API_VERSION, "kind": model.KIND, "metadata": metadata, "spec": spec}


def _written(value: Any, free: bool = False) -> Any:
    """Python's values as a file would hold them."""
    if isinstance(value, Mapping):
        return {
            key if free or "_" not in str(key) else to_camel(key): _written(item, free or key in FREE_FORM)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [_written(item, free) for item in value]
    if hasattr(value, "tolist") and not isinstance(value, type):  # numpy's arrays and numbers
        return _written(value.tolist(), free)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
