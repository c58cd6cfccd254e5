"""The demo: a bundled walk, transferred onto a wooden puppet in real Blender."""
