"""Networks put together from a prior, a teacher, a loss and an architecture."""
