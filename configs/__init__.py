"""The packaged configs. Every setting is described in bt_jax/pipeline/defaults.py."""
