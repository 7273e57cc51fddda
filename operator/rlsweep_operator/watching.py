"""Feeds the cache: kopf's watches for speed, and listings for whatever a watch missed.

The handlers store nothing in the cluster and add no finalizer, so a Sweep can be deleted while the operator is away.
"""

import itertools
from typing import Any, cast

import kopf

from rlsweep_operator import names
from rlsweep_operator.cache import Cache
from rlsweep_operator.config import Config
from rlsweep_operator.kube import PAGE, SWEEPS, Kube, Resource


def list_all(config: Config, kube: Kube, cache: Cache) -> None:
    for namespace in config.watched or (None,):
        for resource, table in cache.tables.items():
            query = {} if resource == SWEEPS else {"labelSelector": names.UID_LABEL}
            table.replace(namespace, kube.pages(resource, namespace, **query))


def watch(config: Config, cache: Cache) -> None:
    """Returns on SIGTERM or SIGINT."""
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.scanning.disabled = True  # it would need rights over the whole cluster
    settings.posting.enabled = False
    settings.watching.chunk_size = PAGE
    settings.queueing.idle_timeout = 0.1  # an idle worker holds its object's whole body
    # Exiting during an outage would add a crash loop's back-off to it.
    settings.networking.error_backoffs = itertools.repeat(2)
    kopf.on.login(registry=registry)(kopf.login_via_client)
    for resource in cache.tables:
        _subscribe(resource, cache, registry, settings)
    kopf.run(
        registry=registry,
        settings=settings,
        standalone=True,
        identity=cast(Any, config.pod_name),  # its own guess fails for a user id that has no name
        clusterwide=config.watched is None,
        namespaces=config.watched or (),
    )


def _subscribe(
    resource: Resource, cache: Cache, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings
) -> None:
    table = cache.tables[resource]
    group, _, version = resource.api_version.rpartition("/")
    if resource != SWEEPS:
        settings.watching.label_selectors[group, version, resource.plural] = names.UID_LABEL

    async def feed(event: Any, **_: Any) -> None:
        if event["type"] == "DELETED":
            table.deleted(event["object"])
        else:
            table.put(event["object"])

    kopf.on.event(group, version, resource.plural, id=resource.plural, registry=registry)(feed)
