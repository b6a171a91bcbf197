"""Races with several scoring stages: their success probability, and the best sizes."""
