"""Runs a local build's tasks on every core, in processes that import neither Beam nor TensorFlow.

    launcher ── template ── worker, worker, ...

The launcher can't be forked once it has TensorFlow's threads, and Python's `spawn` would run a
user's script again. So it starts one template process, which does the imports and is then forked
for each worker in a few milliseconds. The template serves one build after another. A worker serves
one build, and so has nothing stale from the last. They talk over socket pairs, and open no port.
"""
