"""The linear student of Dunmur (1994), from parts: a teacher, a setting, input noise and a prior."""
