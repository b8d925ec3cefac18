"""The training of train.py in JAX, with the same plugin."""

from pathlib import Path

import jax
import jax.numpy as jnp

import archload

ops = archload.open("causal_conv", roots=Path(__file__).parent)  # built on first use


def loss_of(weight: jax.Array, key: jax.Array) -> jax.Array:
    for_input, for_dropout = jax.random.split(key)
    x = jax.random.normal(for_input, (8, 16, 128))
    y = ops.causal_conv(x, weight, p=0.1, seed=for_dropout)
    return ((y[..., 2:] - x[..., :-2]) ** 2).mean()


def train() -> jax.Array:
    """Returns the mean of each tap, which should come to 0, 0.9, 0 and 0."""
    weight, gradient = jnp.zeros((16, 4)), jax.jit(jax.grad(loss_of))
    for key in jax.random.split(jax.random.key(0), 40):
        weight -= 2.0 * gradient(weight, key)
    return weight.mean(0)


if __name__ == "__main__":
    print("taps:", *(f"{tap:.2f}" for tap in train()))
