"""encode_only.py MODEL FILE: the limit, `encode_batch` on every core, of lines that are in memory.

It keeps no ids. It prints their number, its CPU seconds and its seconds, for the encoding alone.
"""

import sys
import time
from pathlib import Path

from huggingface_hub import hf_hub_download

from tfrecord_io.tokenizing import TextEncoder

_BATCH = 10_000  # lines

if __name__ == "__main__":
    definition = Path(hf_hub_download(sys.argv[1], "tokenizer.json")).read_text("utf-8")
    tokenizer = TextEncoder(definition).tokenizer
    lines = Path(sys.argv[2]).read_text("utf-8").splitlines()
    start, spent = time.perf_counter(), time.process_time()
    batches = (lines[n : n + _BATCH] for n in range(0, len(lines), _BATCH))
    tokens = sum(sum(map(len, tokenizer.encode_batch(batch))) for batch in batches)
    print(tokens, time.process_time() - spent, time.perf_counter() - start)
