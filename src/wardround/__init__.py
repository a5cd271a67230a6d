"""Train clinical prediction models across hospitals whose patient rows never leave them."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Flower and Ray contact their makers unless told otherwise, and Flower reads its switches as it is imported.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
    RAY_USAGE_STATS_ENABLED="0",
)

__version__ = "0.1.0"

if TYPE_CHECKING:
    from wardround.api.approvals import approval_summary as approval_summary
    from wardround.api.approvals import approvals as approvals
    from wardround.api.approvals import approve as approve
    from wardround.api.approvals import review as review
    from wardround.api.approvals import withdraw as withdraw
    from wardround.api.audit import archive as archive
    from wardround.api.audit import audit as audit
    from wardround.api.audit import audit_entry as audit_entry
    from wardround.api.augment import augment as augment
    from wardround.api.checking import check as check
    from wardround.api.demo import demo as demo
    from wardround.api.deploy import make_keys as make_keys
    from wardround.api.deploy import provision as provision
    from wardround.api.deploy import serve_coordinator as serve_coordinator
    from wardround.api.deploy import serve_site as serve_site
    from wardround.api.deploy import status as status
    from wardround.api.drafting import init as init
    from wardround.api.matching import match as match
    from wardround.api.operations import backup as backup
    from wardround.api.operations import doctor as doctor
    from wardround.api.operations import restore as restore
    from wardround.api.operations import upgrade as upgrade
    from wardround.api.predict import predict as predict
    from wardround.api.report import report as report
    from wardround.api.result import Result as Result
    from wardround.api.splitting import split as split
    from wardround.api.studies import compare as compare
    from wardround.api.studies import run as run
    from wardround.api.validate import validate as validate
    from wardround.common.errors import InputError as InputError
    from wardround.common.models.model_file import Model as Model
    from wardround.common.study.study import Study as Study

# Each name is imported on first use, so that a command pays only for the libraries that it needs.
_NAMES = {
    "api.demo": ["demo"],
    "api.drafting": ["init"],
    "api.splitting": ["split"],
    "api.checking": ["check"],
    "api.matching": ["match"],
    "api.studies": ["run", "compare"],
    "api.validate": ["validate"],
    "api.predict": ["predict"],
    "api.report": ["report"],
    "api.augment": ["augment"],
    "api.deploy": ["provision", "make_keys", "serve_coordinator", "serve_site", "status"],
    "api.approvals": ["approvals", "review", "approve", "approval_summary", "withdraw"],
    "api.audit": ["audit", "audit_entry", "archive"],
    "api.operations": ["doctor", "backup", "restore", "upgrade"],
    "api.result": ["Result"],
    "common.study.study": ["Study"],
    "common.models.model_file": ["Model"],
    "common.errors": ["InputError"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wardround' has no attribute {name!r}")
    return getattr(import_module(f"wardround.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
