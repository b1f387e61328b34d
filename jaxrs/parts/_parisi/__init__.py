"""Any number of steps of replica symmetry breaking, up to Parisi's full solution.

`flow` solves Parisi's equation on a `grid` for a given hierarchy of overlaps, and `recursion`
offers that to a user's free energy. `hierarchy`, `equations` and `search` find the hierarchy itself
for any `Glass`, such as those of `spins` and `network`, and `model` makes a `Model` of that.
"""
