"""The report's sections in order, and the numbers of its figures and tables."""

from collections import Counter
from typing import NamedTuple

from wardround.server.report.blocks import Figure, ReportTable, Section
from wardround.server.report.sections import arms, methods, performance, record
from wardround.server.report.sections.coefficients import coefficients
from wardround.server.report.sections.comparators import comparators
from wardround.server.report.sections.harmonization import harmonization
from wardround.server.report.sections.model import model
from wardround.server.report.sections.patients import patients
from wardround.server.report.sections.tripod import tripod
from wardround.server.results.file import Json

SECTIONS = [
    ("patients", "Patients", patients),
    ("harmonization", "Harmonization", harmonization),
    ("performance", "Performance", performance.performance),
    ("comparators", "Against published scores", comparators),
    ("by-site", "Site by site", performance.by_site),
    ("subgroups", "Subgroups", performance.subgroups),
    ("comparison", "Comparison", arms.comparison),
    ("virtual", "Virtual patients", arms.virtual_patients),
    ("regression", "Effects of the variables", coefficients),
    ("model", "The model", model),
    ("privacy", "What left the sites", record.privacy),
    ("methods", "Methods", methods.methods),
    ("study", "Study file", record.study_file),
]


class Contents(NamedTuple):
    sections: list[Section]
    numbers: dict[str, str]  # Such as "Figure 2", by key.


def outline(results: Json) -> Contents:
    """A section with nothing to show is left out."""
    sections = [
        Section(key, title, blocks) for key, title, fill in SECTIONS if (blocks := list(fill(results)))
    ]
    places = {section.key: section.title for section in sections} | _numbers(sections)
    if not results["heterogeneity"]:
        places.pop("forest", None)
    if not results["curves"]:
        places.pop("metrics", None)
    sections.insert(-1, Section("tripod", "TRIPOD+AI", list(tripod(places, results))))
    return Contents(sections, _numbers(sections))


def _numbers(sections: list[Section]) -> dict[str, str]:
    numbers = {}
    counts = Counter[str]()
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Figure | ReportTable):
            kind = "Figure" if isinstance(block, Figure) or block.axis else "Table"
            counts[kind] += 1
            numbers[block.key] = f"{kind} {counts[kind]}"
    return numbers
