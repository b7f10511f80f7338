"""The processes of one run, on JAX's distributed runtime. The first one leads, and alone writes."""

import contextlib
import itertools
import json
import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from das_jax.support.errors import Stopped, UserError, handling

Result = TypeVar("Result")

_HEARTBEAT_SECONDS = 30  # Of silence, after which a process counts as lost and the others end.
_LAST_WORD_SECONDS = 2  # For the others to read why a process is leaving.


class Hosts:
    """The processes of a run. Every one must make the same calls, in the same order."""

    def __init__(self, index: int = 0, count: int = 1, client: Any = None) -> None:
        self.index, self.count, self.leads = index, count, index == 0
        self._client, self._rounds = client, itertools.count()

    def gather(self, value: Any = None) -> list[Any]:
        """Exchanges a JSON value among all processes, waiting as long as it takes."""
        if self.count == 1:
            return [value]
        prefix = self._post({"value": value})
        return [self._await(prefix, process) for process in range(self.count)]

    def in_turn(self, work: Callable[[], Result]) -> Result:
        """Runs `work` on process 0 first, so that the others find its results in the store."""
        if self.leads:
            result = work()
        self.gather()
        return result if self.leads else work()

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Ends all processes together: when all are done, or when one stops or fails."""
        if self.count == 1:
            yield
            return
        import jax

        try:
            yield
            self.gather()
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt)
            with contextlib.suppress(jax.errors.JaxRuntimeError):  # The leader may be gone.
                self._post({"stop": True} if stopped else {"error": str(error)})
                time.sleep(_LAST_WORD_SECONDS)
            lost = re.search("gloo|nccl|UNAVAILABLE", str(error), re.IGNORECASE)
            if isinstance(error, UserError) or not lost:
                raise
            raise UserError(
                f"Process {self.index} lost contact with another. Start them all again, and the "
                f"run goes on from its last checkpoint. JAX said: {str(error)[:200]}"
            ) from error

    def _post(self, message: dict[str, Any]) -> str:
        prefix = f"das_jax/{next(self._rounds)}/"
        self._client.key_value_set(f"{prefix}{self.index}", json.dumps(message))
        return prefix

    def _await(self, prefix: str, process: int) -> Any:
        import jax

        while True:
            try:  # In short waits, as Python handles no signal during one.
                message = json.loads(
                    self._client.blocking_key_value_get(f"{prefix}{process}", 1000)
                )
                break
            except jax.errors.JaxRuntimeError as error:
                if "DEADLINE_EXCEEDED" not in str(error):
                    raise
        if "stop" in message:
            raise Stopped
        if "error" in message:
            raise UserError(f"Process {process} stopped: {message['error']}")
        return message["value"]


ALONE = Hosts()


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> Hosts:
    """Starts JAX's distributed runtime. `coordinator` is process 0's HOST:PORT, or "auto"."""
    if coordinator is None:
        if processes is not None or process_id is not None:
            raise UserError("--processes and --process_id need --coordinator=HOST:PORT. Add it.")
        return ALONE
    import jax
    from orbax.checkpoint import multihost

    given: dict[str, Any] = {"num_processes": processes, "process_id": process_id}
    if coordinator.lower() != "auto":
        port = re.fullmatch(r".+:(\d+)", coordinator)
        if not port or int(port[1]) > 65535:
            raise UserError(f"--coordinator is {coordinator!r}; it must be HOST:PORT, or auto.")
        if processes is None or process_id is None or process_id >= processes:
            raise UserError(
                "--coordinator=HOST:PORT needs --processes=N and --process_id=0 to N-1."
            )
        given |= {
            "coordinator_address": coordinator,
            # JAX would listen on every interface.
            "coordinator_bind_address": os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
            "cluster_detection_method": "deactivate",
        }
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    # Call stacks are part of a compiled step's identity, and the leader's differ from the others'.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    # XLA would wait for the others to help tune a program that only the leader runs.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_shard_autotuning=false {os.environ.get('XLA_FLAGS', '')}"
    try:
        with handling(signal.SIG_DFL):  # Python's handlers could not end the wait for the others.
            jax.distributed.initialize(**given, heartbeat_timeout_seconds=_HEARTBEAT_SECONDS)
    except ValueError as error:
        raise UserError(
            f"No cluster was found ({error}) Give --coordinator=HOST:PORT, --processes and "
            "--process_id."
        ) from error
    return Hosts(jax.process_index(), jax.process_count(), multihost.get_jax_distributed_client())
