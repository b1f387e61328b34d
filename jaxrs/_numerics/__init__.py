"""Special functions, Gaussian rules and Newton's method. Nothing here knows any physics."""
