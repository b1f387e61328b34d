"""The lines that critical points draw in a plane, and the regions between them."""
