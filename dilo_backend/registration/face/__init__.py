"""Finding a face on a mesh, and registering the face model to it."""
