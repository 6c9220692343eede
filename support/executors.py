"""Where independent searches run: local processes, or a Dask cluster."""

from __future__ import annotations

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from spulab.support.errors import SpuError

_CONNECT_SECONDS = 10


@contextmanager
def open_executor(*, workers: int | None = None, cluster: str | None = None) -> Iterator[Executor]:
    """`workers` local processes, by default one a core; or the Dask scheduler at the address `cluster`."""
    if cluster is None:
        if workers is not None and workers < 1:
            raise SpuError(f"the number of workers must be at least 1, not {workers}")
        # Forking a process that already has threads, as NumPy and the progress bar give it, may deadlock.
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
        return
    try:
        from distributed import Client
    except ImportError:
        raise SpuError("a cluster needs Dask: install spulab with its 'cluster' extra") from None
    try:
        client = Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpuError(f"cannot reach the Dask scheduler at '{cluster}': {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise SpuError(
                f"the Dask scheduler at '{cluster}' has no workers; start one with `dask worker`"
            ) from None
        yield client.get_executor()
