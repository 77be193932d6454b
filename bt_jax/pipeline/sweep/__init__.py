"""Sweeps: many trials of one config on one split, spread over machines by Ray Tune.

The sweep's folder is the only record. Ray is given the trials that it lacks, and keeps nothing.
"""
