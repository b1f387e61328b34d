"""The states of one model at one point. Nothing here knows any particular model."""
