"""The most that DiLO takes. Each limit is checked on counts alone, before anything of that size is allocated."""

# Five times a film character or a raw scan.
MAX_VERTICES = 5_000_000
# A closed surface has two triangles to a vertex, and a double-sided one four.
MAX_TRIANGLES = 4 * MAX_VERTICES
# Over an hour at 24 frames a second.
MAX_FRAMES = 100_000
# Frames times vertices of a clip that is held whole: 12 GB.
MAX_POSITIONS = 1_000_000_000
# Holds the frames that are surveyed of the largest mesh, with both meshes' triangles.
MAX_MESSAGE_BYTES = 2_000_000_000


def check_size(name: str, error: type[Exception], *, vertices: int = 0, triangles: int = 0, frames: int = 0) -> None:
    """Raise the caller's kind of `error` if the file or object called `name` is past a limit."""
    for count, limit, what, remedy in (
        (vertices, MAX_VERTICES, "vertices", "decimate it"),
        (triangles, MAX_TRIANGLES, "triangles", "decimate it"),
        (frames, MAX_FRAMES, "frames", "split the clip"),
        (frames * vertices, MAX_POSITIONS, "vertex positions over all its frames", "split the clip"),
    ):
        if count > limit:
            raise error(f"{name} has {count:,} {what}, and the limit is {limit:,}; {remedy}")
