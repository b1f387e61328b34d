"""Many points at once: grids, batches and devices. Nothing here knows any model."""
