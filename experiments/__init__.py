"""Studies that each answer one question: python -m experiments.NAME. See docs/papers.md."""

import sys

from bt_jax.core.process import prepare_process

if sys.argv[0] == "-m":  # Python is about to run a script, and this must precede its import of JAX.
    prepare_process()
