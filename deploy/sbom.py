"""Prints the image's software bill of materials, as CycloneDX 1.5: Python, its packages, and Debian's."""

import json
import platform
import subprocess
from importlib.metadata import distributions, version
from urllib.parse import quote

from packaging.utils import canonicalize_name


def python_packages():
    found = {canonicalize_name(each.name): each for each in distributions()}
    for name, package in sorted(found.items()):
        if name != "wardround":
            licence = package.metadata.get("License-Expression")
            yield component("pypi", name, package.version) | (
                {"licenses": [{"expression": licence}]} if licence else {}
            )


def debian_packages():
    fields = "${db:Status-Status} ${Package} ${Version} ${Architecture}\n"
    listed = subprocess.run(["dpkg-query", "-W", "-f", fields], capture_output=True, text=True, check=True)
    for status, name, release, architecture in (line.split(" ") for line in listed.stdout.splitlines()):
        if status == "installed":
            yield component("deb/debian", name, release, f"?arch={architecture}")


def component(kind, name, release, qualifiers=""):
    address = f"pkg:{kind}/{quote(name)}@{quote(release)}{qualifiers}"
    return {"type": "library", "bom-ref": address, "name": name, "version": release, "purl": address}


def bill():
    python = component("generic", "python", platform.python_version())
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "component": {"type": "application", "name": "wardround", "version": version("wardround")}
        },
        "components": [python, *python_packages(), *debian_packages()],
    }


if __name__ == "__main__":
    print(json.dumps(bill(), indent=1))
