"""What an editor and `help` show for the public names of `tfrecord_io`."""

import dataclasses
import inspect
import re
from typing import get_args

import pytest

import tfrecord_io
from tfrecord_io.indexed.batches import Batches
from tfrecord_io.indexed.examples import Examples
from tfrecord_io.indexed.keras import KerasBatches
from tfrecord_io.indexed.transformers import ModelInputs
from tfrecord_io.schema import Feature
from tfrecord_io.serving.array_transform import ArrayTransform
from tfrecord_io.serving.tensor_transform import TensorTransform

EXPORTED = [getattr(tfrecord_io, name) for name in tfrecord_io.__all__]
RETURNED = [Batches, Examples, KerasBatches, ModelInputs, ArrayTransform, TensorTransform, Feature]
OPERATORS = ("__call__", "__getitem__", "__iter__", "__len__")


def with_methods(thing):
    """A function, or a class and the public methods and properties that it defines."""
    members = vars(thing) if inspect.isclass(thing) else {}
    public = [each for name, each in members.items() if name[0] != "_" or name in OPERATORS]
    functions = (getattr(each, "fget", getattr(each, "__func__", each)) for each in public)
    return [thing, *filter(inspect.isfunction, functions)]


def arguments_of(thing):
    """A dataclass's fields, or a function's arguments. Users construct no other class."""
    if inspect.isclass(thing):
        fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
        return {field.name for field in fields}
    return inspect.signature(thing).parameters.keys() - {"self", "cls"}


def named_in(docstring):
    """The names that begin an entry under Args or Attributes, or that stand in backticks."""
    entries = re.findall(r"^    ([*\w, ]+):", inspect.cleandoc(docstring), re.M)
    return set(re.findall(r"\w+", " ".join(entries + re.findall(r"`(.+?)`", docstring))))


PUBLIC = [each for thing in EXPORTED + RETURNED for each in with_methods(thing)]


@pytest.mark.parametrize("thing", PUBLIC, ids=lambda thing: thing.__qualname__)
def test_a_docstring_names_every_argument(thing):
    assert thing.__doc__ and not thing.__doc__.startswith(f"{thing.__name__}(")  # a dataclass's own
    assert arguments_of(thing) - named_in(thing.__doc__) == set()


def seen_by_editors(function):
    """The arguments in the source, with the keywords of its `**arguments: Unpack[...]`."""
    named = dict(function.__annotations__)
    (keywords,) = get_args(named.pop("arguments"))
    return (named.keys() | keywords.__annotations__.keys()) - {"return"}


def test_editors_see_the_keywords_that_help_shows():
    of_load = inspect.signature(tfrecord_io.load).parameters
    of_batches = inspect.signature(tfrecord_io.batches).parameters
    assert seen_by_editors(tfrecord_io.load) == of_load.keys()
    assert seen_by_editors(tfrecord_io.steps_per_epoch) == of_load.keys()
    assert seen_by_editors(tfrecord_io.batches) == of_batches.keys()
    assert of_batches.keys() ^ of_load.keys() == {"device", "indexed"}
    assert of_batches["batch_size"].default == 32 and of_batches["num_hosts"].default is None
    differing = seen_by_editors(tfrecord_io.distribute) ^ of_load.keys()
    assert differing == {"strategy", "num_hosts", "host_index", "device"}
