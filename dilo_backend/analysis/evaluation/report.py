"""An evaluation, as tables."""

from rich import box
from rich.console import Console
from rich.table import Table

from dilo_backend.analysis.evaluation.evaluate import Evaluation


def print_evaluation(evaluation: Evaluation) -> None:
    console = Console(highlight=False, markup=False)
    alignment = "centred and rotated" if evaluation.rotated else "centred, not rotated"
    console.print(f"Transfer: mean squared distances on {evaluation.vertices} vertices, {alignment}")
    table = _table("Deformations", "Method", "PMD", "CD", "Pairs")
    for score in evaluation.transfer:
        table.add_row(score.deformations, score.method, f"{score.pmd:.2e}", f"{score.cd:.2e}", str(score.pairs))
    console.print(table)
    if not evaluation.disentanglement:
        console.print("No D-score: it needs meshes whose names stand for the same deformation in several identities.")
        return
    console.print("Disentanglement: accuracy of a linear SVC")
    table = _table("Deformations", "Method", "E(Def|z)", "E(Def|s)", "D-score", "Classes")
    for row in evaluation.disentanglement:
        shares = (f"{share:.3f}" for share in (row.from_deformation_code, row.from_shape_code, row.d_score))
        table.add_row(row.deformations, row.method, *shares, str(row.classes))
    console.print(table)


def _table(*headings: str) -> Table:
    return Table(*headings, box=box.SIMPLE_HEAD)
