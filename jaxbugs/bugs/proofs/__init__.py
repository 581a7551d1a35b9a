"""Proofs from a model's text, which the compiled program cannot give, since data are folded into it."""
