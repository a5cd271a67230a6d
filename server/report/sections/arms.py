"""A comparison's arms, and the virtual patients that some of them trained on."""

from collections.abc import Iterator

from wardround.common.io.formatting import METRICS
from wardround.common.outcomes import report_parts
from wardround.server.report.blocks import Block, Cell, Header, ReportTable, Text, forest_axis, mark
from wardround.server.results.file import Json

FIDELITY = {
    "real_rows": "Real rows",
    "virtual_rows": "Virtual rows",
    "gof": "Goodness of fit",
    "kl": "KL divergence",
    "correlation_difference": "Correlation difference",
    "train_on_virtual_auc": "Trained on virtual",
    "train_on_real_auc": "Trained on real",
}


def comparison(results: Json) -> Iterator[Block]:
    if not (found := results["comparison"]):
        return
    metric = found["judged_by"]
    arms = found["arms"]
    yield Text([arm["sentence"] for arm in arms[1:]])
    if not arms[0]["metrics"]:
        return
    differences = [arm["differences"].get(metric) for arm in arms[1:]]
    axis = forest_axis(f"Difference in {METRICS[metric]}", [each for each in differences if each], 0)
    rows: list[list[Cell]] = [
        [arm["name"], mark(each), each or "undefined", arm["verdict"]]
        for arm, each in zip(arms[1:], differences, strict=True)
    ]
    note = (
        f"Each arm minus “{found['reference']}”, on the same test patients. The intervals include the variation over"
        " patients and over seeds, and are corrected for the number of arms."
        f" {'Lower' if metric == 'mse' else 'Higher'} is better."
    )
    header: Header = ["Arm", axis, "Difference (95% interval)", "Verdict"]
    title = f"Paired differences in {METRICS[metric]}"
    yield ReportTable("differences", title, header, rows, note, words=(0, 3))

    rows = []
    for name in (name for name in arms[0]["metrics"] if name != "event_rate"):  # Arms share their patients.
        for arm in arms:
            own = arm["differences"].get(name)
            judged = [own, own["detectable"], own["verdict"]] if own else ["", "", ""]
            rows.append([METRICS[name], arm["name"], arm["metrics"].get(name, "undefined"), *judged])
    note = (
        f"Means over {found['repeats']} seeds, with 95% intervals. “Detectable” is the difference that this study had"
        f" 80% power to detect. An arm is judged only by {METRICS[metric]}. The other verdicts are not corrected for"
        " the number of metrics."
    )
    titles = ["Metric", "Arm", "Mean", "Paired difference", "Detectable", "Verdict"]
    yield ReportTable("arms", "Every metric of every arm", titles, rows, note, words=(0, 1, 5), grouped=True)


def virtual_patients(results: Json) -> Iterator[Block]:
    if not (pooled := results["fidelity"]):
        return
    sites = [(site["name"], site["fidelity"]) for site in results["sites"] if site["fidelity"]]

    def table(key: str, title: str, note: str, columns: dict[str, str]) -> ReportTable:
        def row(name: str, fidelity: Json) -> list[Cell]:
            figures = fidelity | {f"rare {field}": value for field, value in (fidelity["rare"] or {}).items()}
            return [name, *("withheld" if figures.get(f) is None else figures[f] for f in columns)]

        rows = [row(*site) for site in sites]
        return ReportTable(key, title, ["Site", *columns.values()], rows, note, [row("All sites", pooled)])

    score = "AUC" if report_parts(results["task"]).has_classes else "R²"
    text = "Virtual patients (synthetic data) are made and kept at each site."
    yield Text([f"{text} They are never used as test patients, and they are not anonymous."])
    note = (
        "Goodness of fit and KL divergence compare single columns, so shuffled columns would also score well. Rely on"
        " the other measures. For the last two, a small model was trained on virtual or on real patients. They give"
        f" its {score} on held-out real patients. A number based on fewer patients than the floor is withheld."
    )
    note += " Numbers of rows are rounded to the nearest ten." * results["privacy"]["noise"]
    if results["study"]["outcome"]["levels"]:
        note += (
            " A class of which a site has fewer than ten patients, or none, gets no virtual patients there."
        )
    yield table("fidelity", "How closely virtual patients follow real ones", note, FIDELITY)
    columns = {"copies": "Share of copies"}
    # Results of format 1 hold one test, by distance.
    tests = {"membership_auc": "By value or distance", "density_auc": "By density"}
    if "density_auc" not in pooled:
        tests = {"membership_auc": "By distance"}
    for key, title in tests.items():
        columns |= {key: title} | ({f"rare {key}": f"{title}, smallest class"} if pooled["rare"] else {})
    note = (
        "A copy is a virtual row that equals a real row. It is allowed only if the number of patients with that row"
        " reaches the floor. The other columns are membership AUCs. They show how well a test can find out, from the"
        " virtual rows, who is in the real table. 0.5 is chance. Stronger tests may exist."
    )
    yield table("virtual-privacy", "What virtual patients reveal about real ones", note, columns)
