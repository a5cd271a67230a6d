"""The uses of Flower's internals that both sides have in common."""

from flwr.proto.runtime_pb2 import AcquireTaskRequest, AcquireTaskResponse
from flwr.supercore.constant import TaskType
from flwr.supercore.inflatable.inflatable_utils import pull_objects
from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient


def acquire(kind: TaskType, address: str, authority: bytes | None, secret: bytes) -> AcquireTaskResponse:
    """The oldest pending task of one kind, with the token that lets its holder run it.

    This takes the place of Flower's SuperExec, which would run a task of any kind.
    """
    signer = SuperExecAuthHttpInterceptor(
        master_secret=secret, protected_methods={"/flwr.proto.Runtime/AcquireTask"}
    )
    with RuntimeHttpClient.from_server_address(address, authority is None, authority, [signer]) as runtime:
        return runtime.AcquireTask(AcquireTaskRequest(supported_task_types=[kind]))


def pull_promptly() -> None:
    """A message shows a moment before its content, and Flower would sleep a whole second on that."""
    assert pull_objects.__kwdefaults__
    pull_objects.__kwdefaults__["initial_backoff"] = 0.05  # Seconds.
