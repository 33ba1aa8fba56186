"""The process: one handler for errors, one for signals, and the exit codes."""

import atexit
import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any, NoReturn

from topocli.cli import app, printing
from topocli.cli.progress import say
from topocli.errors import InputError
from topocli.results.outputs import abandon


def run(arguments: list[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        app.build(arguments)(arguments, prog_name="topocli")
    except SystemExit as stop:
        return int(stop.code or 0)
    except InputError as error:
        say("error", str(error))
    except MemoryError:
        say("error", "out of memory. Use --sample, or set --max-memory to what is really free.")
    except OSError as error:
        say("error", f"{error.filename or 'a file'}: {error.strerror or error}.")
    except Exception:
        import traceback

        with suppress(OSError, AttributeError):
            traceback.print_exc()
        say("error", "this is a bug in topocli. Please report it, with the lines above.")
        return 3
    return 2


def _exit(code: int) -> NoReturn:
    """Leave without unloading Numba and LLVM, which takes longer than a small job."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, RuntimeError, AttributeError):
            stream.flush()
    atexit._run_exitfuncs()
    os._exit(code)


def _interrupted(number: int, frame: Any) -> NoReturn:
    signal.signal(number, signal.SIG_IGN)
    abandon()
    printing.cleanup.close()
    atexit._run_exitfuncs()
    os._exit(128 + number)


def main() -> NoReturn:
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # idle BLAS threads would spin
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupted)
    # The work runs on another thread, so that this one answers a signal even during a long call.
    codes: list[int] = []
    worker = threading.Thread(target=lambda: codes.append(run(sys.argv[1:])), daemon=True)
    worker.start()
    while worker.is_alive():
        worker.join(0.1)
    _exit(codes[0] if codes else 3)
