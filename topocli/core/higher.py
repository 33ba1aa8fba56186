"""GUDHI's edge collapse and Ripser, for dimensions above 1.

They cannot be interrupted, so all but small jobs run in a child process, as
`python -m topocli.core.higher MAX_DIM RADIUS` with the matrix on standard input.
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

_INSTANT = 5e6  # simplices


def higher_diagrams(matrix: Singles, max_dim: int, radius: float) -> list[Floats]:
    """The (birth, death) rows of each dimension from 2 to `max_dim`."""
    max_dim = min(max_dim, max(len(matrix) - 2, 2))  # there are no larger simplices
    if max(math.comb(len(matrix), k) for k in range(max_dim + 3)) <= _INSTANT:
        return _ripser(matrix, max_dim, radius)
    command = [sys.executable, "-P", "-m", __name__, str(max_dim), repr(radius)]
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


def _ripser(matrix: Singles, max_dim: int, radius: float) -> list[Floats]:
    from gudhi.sklearn.rips_persistence import RipsPersistence

    dimensions = list(range(2, max_dim + 1))
    engine = RipsPersistence(dimensions, radius, "full distance matrix", homology_coeff_field=2)
    return [np.asarray(bars, float).reshape(-1, 2) for bars in engine.fit_transform([matrix])[0]]


if __name__ == "__main__":
    entries = np.frombuffer(sys.stdin.buffer.read(), np.float32)
    square = entries.reshape(math.isqrt(len(entries)), -1)
    archive = io.BytesIO()
    np.savez(archive, *_ripser(square, int(sys.argv[1]), float(sys.argv[2])))
    sys.stdout.buffer.write(archive.getvalue())
