"""The models and engines of the language suite."""
