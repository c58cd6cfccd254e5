"""Reading a source's frames as the motion of its parts."""
