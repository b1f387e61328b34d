"""From a JAX function to machine code that is compiled once, and kept."""
