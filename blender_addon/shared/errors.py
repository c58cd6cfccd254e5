"""The add-on's one error for users."""


class TransferError(Exception):
    """Names the thing at fault and what to do. The panel and the batch script show it without a traceback."""
