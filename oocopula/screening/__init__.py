"""One library and several scores: find its hits, and say what is left."""
