"""bt_jax beside its peers, in one run: python -m benchmarks [NAME...]."""
