"""Parts and their inventory, from one job to the next.

tensorflow-transform needs the schema before its job starts, and only a job can find it.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from apache_beam.pvalue import AsIter

from beam_jobs.fitting.recipe import Recipe, Treatment
from beam_jobs.pipeline.steps import Job, Spread
from beam_jobs.shaping.examples import Part
from beam_jobs.shaping.inventory import Inventory
from tfrecord_io.schema import Feature


def hand_over(parts: Any, inventories: Any, job: Job) -> None:
    _ = inventories | "HandOver" >> job.step(_write, AsIter(parts))


def take_over(start: Any, job: Job) -> tuple[Any, Any]:
    """The same collections again. A step reads them, so the job's graph does not grow with them."""
    taken = start | "TakeOver" >> job.step(_read, apart=(Inventory,))
    return taken.main | "SpreadTaken" >> Spread(job), taken.Inventory


def handed_inventory(job: Job) -> Inventory:
    found = _record(Inventory, _load(job, "inventory"))
    treatments = {
        name: _record(Treatment, each | _features({key: each[key] for key in ("raw", "result")}))
        for name, each in found.recipe["treatments"].items()
    }
    recipe = Recipe(treatments, found.recipe["columns"])
    return replace(found, features=_features(found.features), recipe=recipe)


def _write(job: Job, inventory: Inventory, parts: Iterable[Part]) -> Iterable[None]:
    for name, content in (("inventory", asdict(inventory)), ("parts", list(map(asdict, parts)))):
        job.storage.write_bytes(_path(job, name), json.dumps(content).encode())
    return ()


def _read(job: Job, _: object) -> Iterator[Inventory | Part]:
    yield handed_inventory(job)
    yield from (_record(Part, fields) for fields in _load(job, "parts"))


def _path(job: Job, name: str) -> str:
    return f"{job.storage.scratch}/{name}.json"


def _load(job: Job, name: str) -> Any:
    return json.loads(job.storage.read_bytes(_path(job, name)))


def _features(entries: dict[str, Any]) -> dict[str, Feature]:
    return {name: _record(Feature, fields) for name, fields in entries.items()}


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()})
