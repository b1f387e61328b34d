"""Networks of finite size. They share no formula with the free energies, which they check."""
