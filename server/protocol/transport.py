"""What the strategy needs of an engine, and what it counts on the way."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from flwr.app import Message
from flwr.serverapp import Grid


class Transport:
    """How messages reach the sites. An engine may bring its own."""

    sites_remember = False  # Whether a site keeps the parts that it was sent, so that differences will do.

    def nodes(self, grid: Grid) -> dict[int, str | None]:
        """The nodes to greet, each with the name that it is known to have, if any."""
        return dict.fromkeys(grid.get_node_ids())

    def deliver(self, grid: Grid, messages: list[Message]) -> Iterable[Message]:
        return grid.send_and_receive(messages)


@dataclass
class Traffic:
    sent_bytes: int = 0
    received_bytes: int = 0
    replies: Counter[str] = field(default_factory=Counter)
