"""The script behind the docs' tables, on a small set and for a moment."""

import json
import sys

import pytest

from scripts.paper import runs, tables
from tests.worms import SETTINGS, write_worms


def test_the_tables_hold_each_models_own_figures_and_a_rerun_trains_nothing(tmp_path, monkeypatch, capsys):
    data = write_worms(tmp_path / "coma", identities=5, poses=6, shared=True)
    (data / "dilo-dataset.json").write_text(json.dumps({"format_version": 1, "stands_in_for": "coma"}))
    for method, settings in runs.METHODS.items():
        size = SETTINGS["size"] | settings.get("size", {})
        monkeypatch.setitem(runs.METHODS, method, settings | SETTINGS | {"preset": "body", "size": size})
    monkeypatch.setattr(sys, "argv", ["tables", str(tmp_path), "--set", "coma", "--minutes", "0.004"])
    tables.main()
    printed = capsys.readouterr().out
    for method, title in tables.TITLES.items():
        score = json.loads((tmp_path / f"coma-{method}.json").read_text())["transfer"][0]
        (row, _) = (line for line in printed.splitlines() if line.startswith(f"| {title} | encoders |"))
        assert [float(each) for each in row.split("|")[3].split("/")] == pytest.approx(
            [1000 * score["pmd"], 1000 * score["cd"]], rel=0.01
        )
    monkeypatch.setattr(runs, "train_to_file", None)
    tables.main()
    assert capsys.readouterr().out == printed
