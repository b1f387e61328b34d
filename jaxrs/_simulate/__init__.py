"""Finite systems, sampled and averaged. Nothing here knows any model: each brings its sampler."""
