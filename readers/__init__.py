"""Reads files as typed Arrow tables, in two passes. Internal: the build is the only caller.

    list_inputs        once         the files, as FileGroups
    split_into_chunks  in parallel  each group's Chunks
    scan               in parallel  the first pass: a ChunkSummary of each chunk
    unify_schemas      once         the InputSchema, and a ScannedChunk for each chunk
    read               in parallel  the second pass: each chunk's Rows

`read_all` does it all in turn.
"""

from readers.files.chunks import Chunk, split_into_chunks
from readers.files.listing import FileGroup, list_inputs
from readers.names import Names
from readers.reading import read, read_all
from readers.scanning import scan
from readers.schema.summary import ChunkSummary
from readers.unifying import InputSchema, ScannedChunk, unify_schemas
from readers.values.lists import parse_lists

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
