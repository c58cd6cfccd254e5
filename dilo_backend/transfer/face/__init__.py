"""Find a face, and move it. Lengths here are millimetres of an average face, which stands along Z and looks down -Y."""
