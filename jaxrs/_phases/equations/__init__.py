"""The equations of states and of critical points, as functions of a few parameters."""
