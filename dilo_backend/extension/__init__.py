"""Building the add-on as a Blender extension, installing it, and checking a set-up."""

DISTRIBUTION = "dilo-blender"
EXTENSION_ID = "dilo"
# The first Blender with extensions.
MIN_BLENDER = (4, 2, 0)
