"""Every trick that exists for speed, each beside its plain JAX form. `README.md` here says what was tried."""
