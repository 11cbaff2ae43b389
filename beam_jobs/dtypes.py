"""Chooses a float type for integers that have missing values or are stacked with floats."""

from readers.errors import BuildError
from readers.faults import shell_flag, type_flag
from tfrecord_io.schema import DType

#: Each float holds every integer up to this one.
EXACT_IN = {"float32": 2**24, "float64": 2**53}


def float_for(name: str, largest: float) -> DType:
    """Returns the narrowest float that holds a column of integers exactly."""
    if largest > EXACT_IN["float64"]:
        raise BuildError(
            f'column "{name}" would have to be stored as floats, but has integers too large for a '
            f"float to hold exactly. Store it as text with {type_flag(name, 'string')}, outside "
            f"any --stack, or leave it out with {shell_flag('--drop', name)}."
        )
    return "float32" if largest <= EXACT_IN["float32"] else "float64"
