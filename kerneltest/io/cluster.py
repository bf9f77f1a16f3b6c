"""Mapping over a table's parts on a Dask cluster, whose workers read the files themselves."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from kerneltest.data.parallel import Mapper, ahead
from kerneltest.errors import InputError

# A wrong address should fail soon, but workers may take a while to start.
_CONNECT_SECONDS = 5
_WORKER_SECONDS = 20


def connect(address: str, cleanup: ExitStack) -> Mapper:
    try:
        import distributed
    except ImportError:
        raise InputError('--scheduler needs Dask. From the kerneltest folder, run: pip install ".[dask]"') from None
    try:
        client = cleanup.enter_context(distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}. Check the address.") from None

    def threads() -> int:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {address} has no workers. Start some.") from None
        return max(1, sum(client.nthreads().values()))

    def result(future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                if future.done():
                    raise
                threads()

    def mapper(function: Callable[[Any], Any], parts: Sequence[Any]) -> Iterator[Any]:
        # In a closure, as Dask takes some callables for tasks of its own.
        futures = (client.submit(lambda part=part: function(part), pure=False) for part in parts)
        try:
            yield from map(result, ahead(futures, 3 * threads()))
        except (OSError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise InputError(f"the Dask cluster at {address} failed: {error}") from None

    return mapper
