"""The linear student of Dunmur (1994), from a teacher, a setting, input noise and a prior."""
