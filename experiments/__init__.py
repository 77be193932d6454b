"""Studies that each answer one question: python -m experiments.NAME."""
