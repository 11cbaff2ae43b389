"""--preprocessing-fn: imports and checks the user's function, and shows its errors as theirs."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from beam_jobs.options.functions import find_function, packed, unpacked, users_error, users_frames
from beam_jobs.transform.users.tft_internals import tf, trace
from readers.errors import BuildError
from tfrecord_io.schema import DType

Tensors = dict[str, Any]

_FLAG = "--preprocessing-fn"
#: The prefix of the names of its operations in the graph.
_SCOPE = "preprocessing_fn"
_FAILED_OPERATION = re.compile(r"Detected at node (?:\S*/)?(" + _SCOPE + r"/\S+) defined")
_REASON = re.compile(r"<stack traces unavailable>\s*(.*?)\s*\[\[", re.DOTALL)


@dataclass(frozen=True)
class Trial:
    """What tracing the function showed."""

    dtypes: dict[str, DType]  # by output
    needs: dict[str, list[str]]  # the inputs, by output
    places: dict[str, str]  # a traceback, by operation


@dataclass(frozen=True)
class UsersFunction:
    name: str
    function: Callable[[Tensors], Tensors]

    @classmethod
    def find(cls, name: str) -> "UsersFunction":
        return cls(name, find_function(_FLAG, name))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self.name, packed(_FLAG, self.name, self.function))

    def __call__(self, inputs: Tensors, label: str | None, weight: str | None) -> Tensors:
        """Runs the function. Returns storable outputs, with the weight but not the label."""
        try:
            with tf.name_scope(_SCOPE):
                outputs = self.function(dict(inputs))
        except Exception as error:
            raise users_error(f"{_FLAG} {self.name} failed.", error, __file__) from None
        if not isinstance(outputs, Mapping) or not outputs.keys() - {label}:
            raise self.refusal("should return a dict with a tensor for each feature to store.")
        if label and outputs.get(label, inputs[label]) is not inputs[label]:
            raise self.refusal(
                f'changes the label "{label}", by which examples are split and balanced. Return '
                "the new value under another name, or rename classes with --label-map."
            )
        if weight and outputs.get(weight, inputs[weight]) is not inputs[weight]:
            raise self.refusal(f'changes the weight "{weight}". Compute weights with --map.')
        outputs = {**outputs, **({weight: inputs[weight]} if weight else {})}
        return {name: self._checked(name, each) for name, each in outputs.items() if name != label}

    def try_out(
        self, specs: Mapping[str, tf.TypeSpec], label: str | None, weight: str | None
    ) -> Trial:
        graph, inputs, outputs = trace(lambda given: self(given, label, weight), specs)
        own = [each for each in graph.get_operations() if each.name.startswith(_SCOPE)]
        return Trial(
            dtypes={name: tensor.dtype.name for name, tensor in outputs.items()},
            needs={name: _needs(tensor, inputs) for name, tensor in outputs.items()},
            places={each.name: users_frames(each.traceback, __file__) for each in own},
        )

    def refusal(self, fault: str) -> BuildError:
        return BuildError(f"{_FLAG} {self.name} {fault}")

    @contextmanager
    def blamed(self, trial: Trial) -> Iterator[None]:
        """Reports a job's failure inside one of the function's operations as the user's error."""
        try:
            yield
        except Exception as failure:
            text = str(failure)
            operation, reason = _FAILED_OPERATION.search(text), _REASON.search(text)
            if not (operation and reason):
                raise
            raise self.refusal(
                "failed on the data.\nTraceback (most recent call last):\n"
                f"{trial.places.get(operation[1], '')}{reason[1]}"
            ) from None

    def _checked(self, name: object, tensor: Any) -> Any:
        if not isinstance(name, str) or not name or name.startswith("__"):
            raise self.refusal(
                f"returns the key {name!r}. Use a string that doesn't start with __."
            )
        if isinstance(tensor, tf.SparseTensor) and tensor.shape.rank == 2:
            tensor = tf.RaggedTensor.from_value_rowids(
                tensor.values, tensor.indices[:, 0], tensor.dense_shape[0]
            )
        if not isinstance(tensor, tf.Tensor | tf.RaggedTensor):
            raise self.refusal(
                f'returns a {type(tensor).__name__} as "{name}". Return a Tensor, a RaggedTensor '
                "or a SparseTensor of rank 2."
            )
        is_ragged = isinstance(tensor, tf.RaggedTensor)
        if not tensor.shape.rank or (is_ragged and None in tensor.shape.as_list()[2:]):
            raise self.refusal(
                f'returns "{name}" with the shape {tensor.shape}. The first axis is the batch, '
                "and only the second may vary. State known sizes with tf.ensure_shape."
            )
        if tensor.dtype in (tf.string, tf.float64):
            return tensor
        return tf.cast(tensor, tf.float32 if tensor.dtype.is_floating else tf.int64)


@lru_cache(1)
def _unpacked(name: str, data: bytes) -> UsersFunction:
    return UsersFunction(name, unpacked(_FLAG, name, data))


def _needs(output: Any, inputs: Tensors) -> list[str]:
    """Returns the names of the inputs that this output depends on."""
    reached, waiting = set(), [each.op for each in _components(output)]
    while waiting:
        if (operation := waiting.pop()) not in reached:
            reached.add(operation)
            waiting += [each.op for each in operation.inputs]
    return [name for name in inputs if any(t.op in reached for t in _components(inputs[name]))]


def _components(tensor: Any) -> list[tf.Tensor]:
    return tf.nest.flatten(tensor, expand_composites=True)
