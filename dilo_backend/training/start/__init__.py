"""What comes before the first step: the template, the aligned meshes and a first guess at the codes."""
