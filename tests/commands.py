"""Run `dilo` in this process, which saves starting PyTorch for each command."""

import io
import json
import sys
from contextlib import redirect_stdout
from unittest.mock import patch

from dilo_backend.cli import main
from dilo_backend.training.records.run import Run


def run(*words):
    """The exit code, which for a user's error is its message, and what was printed."""
    with patch.object(sys, "argv", ["dilo", *map(str, words)]), redirect_stdout(io.StringIO()) as printed:
        try:
            main()
        except SystemExit as end:
            return end.code, printed.getvalue()
    raise AssertionError("The command did not exit")


def dilo(*words):
    code, printed = run(*words)
    assert code == 0
    return printed


def refusal(*words):
    code, _ = run(*words)
    assert isinstance(code, str) and code.startswith("error: ") and "\n" not in code
    return code


def losses(model):
    return [epoch["loss"] for epoch in json.loads(Run(model).history.read_text())["epochs"]]
