"""The six steps of the transfer, a file each; `pipeline` joins them."""
