"""`python -m beam_jobs.build --quiet`, which prints its seconds with the imports excluded."""

import runpy
import sys
import time

import beam_jobs.launch  # noqa: F401

if __name__ == "__main__":
    sys.argv.append("--quiet")
    start = time.perf_counter()
    try:
        runpy.run_module("beam_jobs.build", run_name="__main__")
    finally:
        print(time.perf_counter() - start)
