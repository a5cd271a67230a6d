"""The `setup` service of docker-compose.yml: it plays the study lead and three stewards.

Each kit goes into a volume of its own under /demo. The hospitals are simulated.
"""

import shutil
import tempfile
from pathlib import Path

import wardround
from wardround.simulations.demo import write_demo

HOSPITALS = ["alder", "birch", "cedar"]
VOLUMES = Path("/demo")


def set_up(work: Path) -> None:
    write_demo(work)
    study = work / "study.toml"
    kits = wardround.provision(work / "kits", "coordinator:8443", HOSPITALS)
    for name, kit in kits.sites.items():
        for path in (work / "sites").glob(f"{name}*"):
            shutil.copy(path, kit / "data")
        wardround.approve(study, kit, by="The demo's steward")
        shutil.move(kit / "state" / "log.jsonl", VOLUMES / f"{name}-state")
        shutil.copytree(kit, VOLUMES / name, dirs_exist_ok=True)
    shutil.copytree(kits.coordinator, VOLUMES / "coordinator", dirs_exist_ok=True)
    shutil.copy(study, VOLUMES / "coordinator")  # Last, since it marks the setup as done.


if __name__ == "__main__" and not (VOLUMES / "coordinator" / "study.toml").exists():
    with tempfile.TemporaryDirectory() as folder:
        set_up(Path(folder))
