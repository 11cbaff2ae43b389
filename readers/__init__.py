"""Reads files as typed Arrow tables, in two passes. Internal: the build is the only caller.

list_inputs        once         the files, as FileGroups
    split_into_chunks  in parallel  each group's Chunks
    scan               in parallel  the first pass: a small ScannedChunk for each
    align_boundaries   once         those in input order, each starting at a record
    chunk_stats        in parallel  the InputStats of each
    merge_input_stats  as a tree    those of the whole input
    unify_schemas      once         the InputSchema
    read               in parallel  the second pass: each chunk's Rows

`read_all` runs all of these in order.
"""

from readers.files.chunks import Chunk, split_into_chunks
from readers.files.listing import FileGroup, list_inputs
from readers.names import Names
from readers.reading import read, read_all
from readers.scanning import align_boundaries, scan
from readers.schema.input_stats import InputStats, ScannedChunk, chunk_stats, merge_input_stats
from readers.unifying import InputSchema, unify_schemas
from readers.values.lists import parse_lists

__all__ = [
    "Chunk",
    "FileGroup",
    "InputSchema",
    "InputStats",
    "Names",
    "ScannedChunk",
    "align_boundaries",
    "chunk_stats",
    "list_inputs",
    "merge_input_stats",
    "parse_lists",
    "read",
    "read_all",
    "scan",
    "split_into_chunks",
    "unify_schemas",
]
