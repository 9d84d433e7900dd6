"""The built-in kernels. Each folder defines `KERNEL`, and is found by its name."""
