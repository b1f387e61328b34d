"""All branches of states along one parameter, and their critical points."""
