"""`optimize`: minimising an output of a model over some of its parameters.

`minimise` puts the stages in order. An optax optimiser comes near the optimum, in `descent`, and
`newton` finishes. An optimum that is not a smooth minimum is dealt with in `tails`, `valleys` or
`obstacles`.

A grid is a batch of minimisations, each of which is a *row* of every array. Each stage takes the
rows to work on, so one compiled call evaluates them all. That is why SciPy's minimisers, which own
their loop, are not used.
"""
