"""The `ray` engine: Flower's simulation runtime, in a process group of its own.

Ray is kept from calling out by switches and by a private HOME, and those must not change the caller's
process. Ending the whole group is also the one sure way to leave nothing running.
"""

import ipaddress
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from wardround.client.answering.prepared import Prepared
from wardround.common.errors import InputError, StudyStopped
from wardround.common.models.model_file import Model
from wardround.server.coordinator import Assignment, Finished, Progress


def offline_environment(home: Path, *, loopback: bool = True) -> dict[str, str]:
    """The environment in which Ray contacts nobody. Importing wardround has set Flower's switches."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # Without it, Ray probes cloud metadata addresses.
    return {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"} | {
        "HOME": str(home),
        "FLWR_HOME": str(home / "flwr"),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),  # A user's packages are found through HOME.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # A cluster's head would still report that its statistics are off.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if loopback else "1",
    }


def run_ray(
    assignment: Assignment, sites: Sequence[Prepared], progress: Progress, address: str | None = None
) -> Finished:
    """With `address`, join that Ray cluster. Otherwise start Ray on loopback."""
    if not find_spec("ray") or sys.platform == "win32":
        raise InputError('The ray engine needs Ray, on Linux or macOS. In a clone, run: pip install ".[ray]"')
    # Ray's sockets live here, and a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="wr", dir="/tmp", ignore_cleanup_errors=True) as home:
        log = Path(home) / "driver.log"
        with log.open("wb") as errors:
            driver = subprocess.Popen(
                [sys.executable, "-P", "-m", "wardround.simulations.ray_driver"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=offline_environment(Path(home), loopback=address is None or _is_loopback(address)),
                start_new_session=True,
            )
        assert driver.stdin and driver.stdout
        try:
            with suppress(BrokenPipeError):
                # Pickle only hands the tables to our own child. The sites' messages stay typed JSON.
                pickle.dump((assignment.model_dump_json(), list(sites), address), driver.stdin)
                driver.stdin.flush()
            for line in driver.stdout:
                match json.loads(line):
                    case ["progress", done, expected]:
                        progress(done, expected)
                    case ["finished", model, results]:
                        return Finished(Model.model_validate_json(model), results)
                    case ["refused", message]:
                        raise InputError(message)
                    case ["stopped", message]:
                        raise StudyStopped(message)
            raise StudyStopped(f"Ray ended before the study did:\n{log.read_text(errors='replace')[-2000:]}")
        finally:
            _end_group(driver)


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _end_group(driver: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(driver.pid, signal.SIGKILL)
    with suppress(BrokenPipeError):
        driver.communicate()
    with suppress(ProcessLookupError, PermissionError):
        for _ in range(25):  # Until the system has cleared them away.
            os.killpg(driver.pid, 0)
            time.sleep(0.02)
