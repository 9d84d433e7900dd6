"""The spaces that run a model, and the searches built on them."""
