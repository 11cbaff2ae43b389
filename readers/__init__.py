"""Files to typed Arrow batches. Internal: the build is the only caller.

list_inputs -> Run -> cut -> Chunk -> survey -> Survey -> settle -> Layout, Piece -> read -> Rows

`list_inputs` and `settle` run once, and the others in parallel. `read_all` does it all in turn.
"""

from readers.chunks import Chunk, cut
from readers.delivery import read, read_all
from readers.layout import Layout, Piece, settle
from readers.listing import Run, list_inputs
from readers.surveys import Survey, survey

__all__ = [
    "Chunk",
    "Layout",
    "Piece",
    "Run",
    "Survey",
    "cut",
    "list_inputs",
    "read",
    "read_all",
    "settle",
    "survey",
]
