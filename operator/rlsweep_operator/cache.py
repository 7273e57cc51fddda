"""The cluster as last seen. Watches, listings and the answers to writes all feed it, in any order."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from rlsweep_operator.kube import JOBS, PODS, SWEEPS, Object, Resource
from rlsweep_operator.views import JobView, Key, PodView, SweepView

V = TypeVar("V", SweepView, JobView, PodView)


def _version(body: Object) -> int:
    return int(body["metadata"]["resourceVersion"])


@dataclass(frozen=True, slots=True)
class _Entry(Generic[V]):
    version: int
    view: V


class Table(Generic[V]):
    """The objects of one kind, by Sweep. Resource versions decide which news is the latest."""

    def __init__(self, view_of: Callable[[Object], V | None], on_change: Callable[[Key], None]) -> None:
        self._view_of: Callable[[Object], V | None] = view_of
        self._on_change = on_change
        self._lock = threading.Lock()
        self._entries: dict[Key, dict[str, _Entry[V]]] = {}
        self._listed: dict[str | None, int] = {}
        """The version of the last listing of each namespace, or with None of all. Older news is stale."""
        self._gone: dict[str, tuple[str, int]] = {}
        """The namespace and last version of each deleted object, until a listing shows that it is gone."""

    def of(self, key: Key) -> list[V]:
        with self._lock:
            return [entry.view for entry in self._entries.get(key, {}).values()]

    def all(self) -> list[V]:
        with self._lock:
            return [entry.view for group in self._entries.values() for entry in group.values()]

    def put(self, body: Object) -> V | None:
        if view := self._view_of(body):
            with self._lock:
                listed = self._listed.get(view.key.namespace) or self._listed.get(None, 0)
                changed = _version(body) > listed and self._store(_Entry(_version(body), view))
            if changed:
                self._on_change(view.key)
        return view

    def deleted(self, body: Object) -> None:
        if view := self._view_of(body):
            self.forget(view, _version(body))

    def forget(self, view: V, version: int = 0) -> None:
        with self._lock:
            entry = self._drop(view)
            self._gone[view.uid] = view.key.namespace, max(version, entry.version if entry else 0)
        if entry:
            self._on_change(view.key)

    def replace(self, namespace: str | None, pages: Iterable[Object]) -> None:
        """Take a listing. It is the only news of whatever was deleted while a watch was broken."""
        found: dict[str, _Entry[V]] = {}
        version = 0
        for page in pages:
            version = _version(page)
            for body in page["items"]:
                if view := self._view_of(body):
                    found[view.uid] = _Entry(_version(body), view)
        with self._lock:
            changed = {entry.view.key for entry in found.values() if self._store(entry)}
            for key in [key for key in self._entries if namespace in (None, key.namespace)]:
                for uid, entry in list(self._entries[key].items()):
                    if uid not in found and entry.version <= version:
                        self._drop(entry.view)
                        changed.add(key)
            self._listed[namespace] = version
            self._gone = {
                uid: (home, last)
                for uid, (home, last) in self._gone.items()
                if uid in found or last > version or namespace not in (None, home)
            }
        for key in changed:
            self._on_change(key)

    def _store(self, entry: _Entry[V]) -> bool:
        """Whether it changes what a pass would see."""
        view = entry.view
        known = self._entries.get(view.key, {}).get(view.uid)
        if view.uid in self._gone or (known and known.version >= entry.version):
            return False
        self._entries.setdefault(view.key, {})[view.uid] = entry
        return not known or known.view != view

    def _drop(self, view: V) -> _Entry[V] | None:
        group = self._entries.get(view.key, {})
        entry = group.pop(view.uid, None)
        if not group:
            self._entries.pop(view.key, None)
        return entry


class Cache:
    """Safe to share between threads. `on_change` hears which Sweep is worth a pass."""

    def __init__(self, on_change: Callable[[Key], None]) -> None:
        self.sweeps = Table(SweepView.of, on_change)
        self.jobs = Table(JobView.of, on_change)
        self.pods = Table(PodView.of, on_change)

    @property
    def tables(self) -> Mapping[Resource, Table[SweepView] | Table[JobView] | Table[PodView]]:
        return {PODS: self.pods, JOBS: self.jobs, SWEEPS: self.sweeps}

    def sweep(self, key: Key) -> SweepView | None:
        return next((view for view in self.sweeps.of(key) if not view.deleting), None)

    def named(self, namespace: str, name: str) -> SweepView | None:
        return next((view for view in self.sweeps.all() if (view.key.namespace, view.name) == (namespace, name)), None)
