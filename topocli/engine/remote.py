"""Running a sweep's tasks on a Dask cluster."""

import logging
import queue
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from topocli import files, runtime
from topocli.core.passes import Share
from topocli.engine.store import Done, Store, Task
from topocli.engine.work import Outcome
from topocli.errors import InputError
from topocli.version import __version__

_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 30
_NO_WORKER_SECONDS = 120
_USABLE = 0.7  # of a worker's memory, since Dask pauses it at 0.8

_stores: dict[str, Store] = {}  # on a worker: the current job's, so that its tasks share layers


class _Parcel:
    """Hides a task from Dask, which would look for futures in every tuple of it."""

    def __init__(self, job: str, task: Task, sizes: dict[Path, int]) -> None:
        self.job, self.task, self.sizes, self.version = job, task, sizes, __version__

    @contextmanager
    def opened(self) -> Iterator[Store]:
        """On a worker, which may have joined at any time."""
        from distributed import get_worker

        worker = get_worker()
        if self.version != __version__:
            raise InputError(
                f"the Dask worker at {worker.address} runs topocli {__version__}, not "
                f"{self.version}. Install the same version there."
            )
        for path, size in self.sizes.items():
            if not path.is_file() or path.stat().st_size != size:
                raise InputError(
                    f"the Dask worker at {worker.address} cannot see {path} as it is here. Put it "
                    "on shared storage, at the same path."
                )
        for other in set(_stores) - {self.job}:
            _stores.pop(other, None)
        store = _stores.setdefault(self.job, Store(threads=1))
        with runtime.blas_threads(1):
            yield store
        limit = worker.memory_manager.memory_limit
        if limit and worker.monitor.get_process_memory() > _USABLE * limit:
            store.make_room(0)  # a paused worker would never be asked to


def _part(parcel: _Parcel, share: Share) -> Any:
    with parcel.opened() as store:
        return store.part(parcel.task, share)


def _run(parcel: _Parcel, *parts: Any) -> dict[int, Outcome]:
    outcomes: dict[int, Outcome] = {}
    with parcel.opened() as store:
        store.run(parcel.task, outcomes.__setitem__, parts)
    return outcomes


def _forget(job: str) -> None:
    _stores.pop(job, None)


def _version() -> str:
    return __version__


def _memory_per_thread(dask_worker: Any) -> float:
    limit = dask_worker.memory_manager.memory_limit or float("inf")
    return float(_USABLE * limit / dask_worker.state.nthreads)


@contextmanager
def connected(address: str) -> Iterator["Workers"]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install the extra topocli[cluster].") from None
    if runtime.current().in_shell:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}). Start one with "
            "`dask scheduler`, or check the --scheduler address."
        ) from None
    try:
        yield Workers(client, address)
    finally:
        client.close()


class Workers:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._require_topocli_on_scheduler()
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"the scheduler at {address} has no workers. Start some with `dask worker "
                f"{address}`."
            ) from None
        answers = client.run(_memory_per_thread, on_error="return")
        for worker, answer in answers.items():
            if isinstance(answer, Exception):
                raise InputError(
                    f"the Dask worker at {worker} cannot run topocli ({answer}). Install it there."
                )
        self.memory: float = min(answers.values())

    def _require_topocli_on_scheduler(self) -> None:
        """It unpickles every task, so it needs the same code as the workers."""
        try:
            version = self._client.run_on_scheduler(_version)
        except (ImportError, AttributeError):
            version = None
        if version != __version__:
            raise InputError(
                f"the Dask scheduler at {self._address} cannot run topocli {__version__}. Install "
                "that version there, as on the workers."
            )

    @property
    def slots(self) -> int:
        return sum(self._client.nthreads().values())

    def run(self, tasks: Sequence[Task], shares: int, done: Done) -> None:
        """With several shares, each task's pass over the tiles is itself spread over workers."""
        from distributed import KilledWorker

        job, submit = uuid.uuid4().hex, self._client.submit
        sizes = {path: identity[2] for path, identity in files.ledger().read.items()}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        final, count = set(), 0
        for turn, task in enumerate(tasks):
            parcel = _Parcel(job, task, sizes)
            futures = [
                submit(_part, parcel, (k, shares), pure=False, priority=-turn)
                for k in range(shares if shares > 1 else 0)
            ]
            futures.append(submit(_run, parcel, *futures, pure=False, priority=-turn))
            final.add(futures[-1].key)
            count += len(futures)
            while futures:
                futures.pop().add_done_callback(finished.put)
        try:
            with runtime.stage("Tasks", count) as advance:
                for _ in range(count):
                    future = self._wait(finished.get)
                    if future.key in final or future.status != "finished":
                        for number, outcome in self._wait(future.result).items():
                            done(number, outcome)
                    advance(1)
        except KilledWorker as error:
            raise InputError(
                f"a task kept killing its Dask worker ({error.last_worker.address}). "
                "Give the workers more memory, or lower --max-memory."
            ) from None
        except Exception as error:
            if self._client.status == "running" and "Cancelled" not in type(error).__name__:
                raise
            raise InputError(
                f"the Dask scheduler at {self._address} has gone. Run this again."
            ) from None
        self._client.run(_forget, job, on_error="ignore")

    def _wait(self, get: Any) -> Any:
        """Call `get` until it answers, for as long as there is a worker to wait for."""
        alone_since = None
        while True:
            try:
                return get(timeout=1)
            except (queue.Empty, TimeoutError):
                if self.slots:
                    alone_since = None
                elif alone_since is None:
                    alone_since = time.monotonic()
                    runtime.current().observer.announce(
                        f"no Dask worker is left; waiting {_NO_WORKER_SECONDS} seconds for one"
                    )
                elif time.monotonic() > alone_since + _NO_WORKER_SECONDS:
                    raise InputError(
                        f"the scheduler at {self._address} has lost all its workers. Start some "
                        "and run this again; a sweep with -o resumes where it stopped."
                    ) from None
