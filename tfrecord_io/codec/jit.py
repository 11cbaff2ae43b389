"""Decorators that compile functions with Numba, which is imported when one is first called.

Compiled code releases the GIL, allocates nothing and checks no bounds: its caller passes in the
arrays to fill. Each new combination of argument types is compiled again, and a read-only array has
another type than a writable one, so bytes from outside are best passed as an address and a size.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import update_wrapper
from inspect import signature
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compiles a function that Python or compiled code can call, and caches it on disk."""
    return cast(Function, _Kernel(function))


def inline(function: Function) -> Function:
    """Compiles a function into its callers. Python can't call it."""
    return cast(Function, _Inline(function))


def subroutine(function: Function) -> Function:
    """Like `inline`, but stays a call. Use it for long functions that are rare or much reused."""
    return cast(Function, _Subroutine(function))


def instruction(generate: Callable[..., Any]) -> Callable[..., int]:
    """Defines an int64 operation that Python lacks, for compiled code.

    `generate(context, builder, *operands)` emits its LLVM IR, and returns an i64 or nothing.
    """
    return _Instruction(generate)


def warm_up() -> None:
    """Imports Numba and starts LLVM now, so that the first kernel need not wait for them."""
    _nothing()


class _Compiled:
    """A placeholder for a Numba object, which is created on first use."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function = cast(FunctionType, function)
        self._made: list[Any] = []

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"Only compiled code can call {self.function.__name__}.")

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @property
    def compiled(self) -> Any:
        if not self._made:  # threads that race here all go on with the first one made
            self._made.append(self._make())
        return self._made[0]

    @property
    def _numba_type_(self) -> Any:
        """Returns the Numba type. Numba calls this for a global that it doesn't know."""
        from numba.core.registry import cpu_target

        compiled = self.compiled
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(compiled)

    def _make(self) -> Any:
        raise NotImplementedError


class _Kernel(_Compiled):
    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)

    def _make(self) -> Any:
        import numba

        from tfrecord_io.codec.jit_cache import use_cache

        dispatcher = numba.njit(**_OPTIONS)(self.function)
        code = repr([_OPTIONS, *_definition(self, set())])
        use_cache(dispatcher, hashlib.sha256(code.encode()).hexdigest())
        return dispatcher


class _Subroutine(_Compiled):
    is_inlined = False

    def _make(self) -> Any:
        import numba

        # Without a signature, Numba compiles a function again for each constant that it is given.
        kinds = [each.annotation for each in signature(self.function).parameters.values()]
        signatures = [(numba.int64,) * len(kinds)] if set(kinds) <= {int} else None
        options = {**_OPTIONS, "forceinline": self.is_inlined, "no_cpython_wrapper": True}
        return numba.njit(signatures, **options)(self.function)


class _Inline(_Subroutine):
    is_inlined = True


class _Instruction(_Compiled):
    def _make(self) -> Any:
        from numba import int64, types
        from numba.extending import intrinsic

        def emit(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            operands = [builder.extract_value(packed[0], at) for at in range(count)]
            result = self.function(context, builder, *operands)
            return context.get_constant(int64, 0) if result is None else result

        def typed(context: Any, *operands: Any) -> Any:
            return int64(types.StarArgTuple.from_types([int64] * count)), emit

        count = self.function.__code__.co_argcount - 2
        return intrinsic(typed)


def _definition(value: object, seen: set[object]) -> Iterator[object]:
    """Yields the bytecode of a compiled function and its callees, and the constants they read."""
    if isinstance(value, _Compiled) and value not in seen:
        seen.add(value)
        code, scope = value.function.__code__, value.function.__globals__
        # Loading cached code imports the module of each function in it.
        yield type(value).__name__, value.function.__module__, value.function.__annotations__
        yield from _definition(code, seen)
        named = [scope.get(name) for name in code.co_names]
        named += [cell.cell_contents for cell in value.function.__closure__ or ()]
        modules = [vars(each) for each in named if isinstance(each, ModuleType) and each is not np]
        for each in named + [module.get(name) for module in modules for name in code.co_names]:
            yield from _definition(each, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _definition(value.co_consts, seen)
    elif isinstance(value, tuple):
        for each in value:
            yield from _definition(each, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, int | float | str | bytes | np.generic):
        yield value


@kernel
def _nothing() -> None:
    pass
