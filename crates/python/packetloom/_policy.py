"""What a placement policy implements."""

from collections.abc import Callable, Iterable
from typing import Protocol

from ._native import Cluster, Request, Wait

Answer = Iterable[int] | Wait | None


class Policy(Protocol):
    """Chooses GPUs for jobs as they come. It need not inherit from this class.

    It may also have `on_started(job, cluster)` and `on_finished(job, cluster)`; a `reserve` like
    `place`, for a quicker answer to where backfill should hold hosts; and a `name` for results.
    """

    def place(self, request: Request, cluster: Cluster, /) -> Answer:
        """Propose free GPUs in rank order, or return None if there is no room, or a Wait.

        The job may still not start there, so state is changed in `on_started`, not here.
        """


AnyPolicy = str | Policy | type[Policy] | Callable[[Request, Cluster], Answer]
