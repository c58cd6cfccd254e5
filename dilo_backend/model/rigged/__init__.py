"""What a model with a skeleton adds: the skeleton, and the network that binds any mesh to it."""
