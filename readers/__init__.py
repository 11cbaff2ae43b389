"""Files to typed Arrow batches. Internal: the build is the only caller.

list_inputs -> FileGroup -> cut -> Chunk -> survey -> ChunkSummary -> settle -> InputSchema, ScannedChunk -> read -> Rows

`list_inputs` and `settle` run once, and the others in parallel. `read_all` does it all in turn.
"""

from readers.cells import parse_lists
from readers.chunks import Chunk, split_into_chunks
from readers.delivery import read, read_all
from readers.layout import InputSchema, ScannedChunk, unify_schemas
from readers.listing import FileGroup, list_inputs
from readers.names import Names
from readers.surveys import ChunkSummary, scan

__all__ = [
    "Chunk",
    "ChunkSummary",
    "FileGroup",
    "InputSchema",
    "Names",
    "ScannedChunk",
    "list_inputs",
    "parse_lists",
    "read",
    "read_all",
    "scan",
    "split_into_chunks",
    "unify_schemas",
]
