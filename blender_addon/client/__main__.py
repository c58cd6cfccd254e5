"""Reach a backend as the checkout's scripts would, and say where. `dilo doctor` runs this."""

import sys
from contextlib import closing

from ..shared.errors import TransferError
from .backend import connector
from .client import finished

try:
    with closing(finished(connector.connect())) as client:
        print(f"{'starts and answers' if connector.own else 'answers'} at {client.address}")
except TransferError as problem:
    sys.exit(str(problem))
finally:
    connector.stop()
