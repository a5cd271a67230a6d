"""`wardround augment`"""

from pathlib import Path
from typing import Annotated

import typer

import wardround
from wardround.cli.terminal import say, show, show_table

_MEASURES = {
    "real_rows": ("Real rows", "{:,}", ""),
    "virtual_rows": ("Virtual rows", "{:,}", ""),
    "gof": ("Goodness of fit", "{:.4f}", "0 when each column has the real distribution"),
    "kl": ("KL divergence", "{:.4f}", "The same, by deciles and levels"),
    "correlation_difference": ("Correlation difference", "{:.3f}", "0 when pairs of columns agree too"),
    "copies": ("Copies of real rows", "{:.1%}", "Only rows that many patients share"),
    "membership_auc": ("Membership AUC", "{:.2f}", "0.5 hides who is in the real table; 1 reveals it"),
    "density_auc": ("The same, by density", "{:.2f}", "A stronger test; a closer fit raises it"),
    "train_on_virtual_auc": ("Trained on virtual, {score}", "{:.3f}", "On held-out real patients"),
    "train_on_real_auc": ("Trained on real, {score}", "{:.3f}", "On the same patients"),
}


def augment(
    file: Annotated[Path, typer.Argument(help="One site's table.")],
    study: Annotated[Path, typer.Option(help="The study file.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    ratio: Annotated[
        float | None, typer.Option(help="Virtual rows for each real one. Default: the study's, or 2.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Default: the study's.")] = None,
) -> None:
    """Make virtual patients (synthetic data) from one table."""

    loaded = wardround.Study.load(study)
    table, fidelity, notes = wardround.augment(file, loaded, ratio, out, seed)
    parts = [fidelity.model_dump() | {"virtual_rows": len(table)}]
    if fidelity.rare:
        parts.append(fidelity.rare.model_dump())
    score = "AUC" if loaded.outcome.labels else "R²"
    rows = []
    for key, (title, form, hint) in _MEASURES.items():
        values = ["-" if part.get(key) is None else form.format(part[key]) for part in parts]
        rows.append([title.format(score=score), *values, hint])
    show_table(["Measure", *["All rows", "Rare class"][: len(parts)], "How to read it"], rows)
    for note in notes:
        show(note)
    say(f"Wrote {len(table):,} virtual patients to {out}.")
