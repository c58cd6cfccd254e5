"""The six steps of the transfer, a file each; `pipeline` joins them."""

# glibc hands every block beyond a size back to the system, and each new one then costs its page faults. Freeing a
# large one raises that size, to at most 32 MB, so that the steps' temporary tensors are reused.
bytes(31 * 2**20)
