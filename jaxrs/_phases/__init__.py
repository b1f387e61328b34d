"""`trace` and `phase_diagram`, by numerical continuation (Allgower and Georg 1990).

- `equations` poses each thing to be followed as a system G(z) = 0, on the model's saddle equations.
- `branches` follows the states along one parameter, and finds their critical points.
- `plane` follows those points in a second parameter, and names the regions between their lines.

The search is sequential and full of decisions, so it runs in NumPy. Only the evaluation of the
saddle equations at one position is compiled.
"""
