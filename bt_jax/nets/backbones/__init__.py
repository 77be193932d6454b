"""Pretrained networks. Keras defines the CNNs, timm's files hold the weights, and JAX runs them."""
