"""The training benchmark's cases, and a trainer of them for each engine."""
