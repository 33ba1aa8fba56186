"""Ripser, for dimensions above 1.

It cannot be interrupted, so all but small jobs run in a child process, as
`python -m topocli.core.higher MAX_DIM` with the matrix on standard input.
"""

import atexit
import io
import math
import signal
import subprocess
import sys
import time
from tempfile import TemporaryFile

import numpy as np

from topocli import runtime
from topocli.core.arrays import Floats, Singles
from topocli.errors import LimitError

_INSTANT = 1e10  # cofaces, which take about two seconds


def higher_diagrams(matrix: Singles, max_dim: int) -> list[Floats]:
    """The (birth, death) rows of each dimension from 2 to `max_dim`. Missing edges weigh ∞."""
    max_dim = min(max_dim, max(len(matrix) - 2, 2))  # there are no larger simplices
    degrees = np.count_nonzero(matrix < np.inf, axis=1).tolist()
    if sum(d * math.comb(d, min(max_dim, d // 2)) for d in degrees) <= _INSTANT:
        return _ripser(matrix, max_dim)
    command = [sys.executable, "-P", "-m", __name__, str(max_dim)]
    with TemporaryFile() as request, TemporaryFile() as answer, TemporaryFile() as complaint:
        matrix.tofile(request)
        request.seek(0)
        child = subprocess.Popen(command, stdin=request, stdout=answer, stderr=complaint)
        atexit.register(child.kill)
        try:
            with runtime.stage("Ripser", 0) as advance:
                while child.poll() is None:
                    advance(0)
                    time.sleep(0.01)
        finally:
            child.kill()
            child.wait()
            atexit.unregister(child.kill)
        answer.seek(0)
        if not child.returncode:
            return list(np.load(answer).values())
        complaint.seek(0)
        cause = complaint.read().decode(errors="replace")
    if child.returncode == -signal.SIGKILL or "MemoryError" in cause or "bad_alloc" in cause:
        raise LimitError("Ripser ran out of memory. Use --sample or a lower --max-dim.")
    raise RuntimeError(f"Ripser failed with code {child.returncode}:\n{cause}")


def _ripser(matrix: Singles, max_dim: int) -> list[Floats]:
    from ripser import ripser
    from scipy.sparse import coo_matrix

    # Ripser finds a simplex's first coface soonest if the best connected vertices come last.
    order = np.count_nonzero(matrix < np.inf, axis=1).argsort(kind="stable")
    matrix = matrix[np.ix_(order, order)]
    ends = np.nonzero(np.triu(matrix < np.inf, 1))
    graph = coo_matrix((matrix[ends], ends), matrix.shape)
    diagrams: list[Floats] = ripser(graph, max_dim, distance_matrix=True)["dgms"]
    return diagrams[2:]


if __name__ == "__main__":
    entries = np.frombuffer(sys.stdin.buffer.read(), np.float32)
    square = entries.reshape(math.isqrt(len(entries)), -1)
    archive = io.BytesIO()
    np.savez(archive, *_ripser(square, int(sys.argv[1])))
    sys.stdout.buffer.write(archive.getvalue())
