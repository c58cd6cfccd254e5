"""Finding a named skeleton and its skin weights on a mesh, with a model's binding network."""
