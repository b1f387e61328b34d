"""The `jaxrs` command. Its modules load JAX only inside the commands that compute."""
