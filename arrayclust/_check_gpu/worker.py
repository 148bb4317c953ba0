"""A second process for work that may crash or hang.

After one faulty kernel, CUDA refuses all further work in that process.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE, Popen
from threading import Timer
from time import monotonic
from traceback import extract_tb
from typing import Any, TypeVar

Result = TypeVar("Result")


class WorkerError(Exception):
    """A call raised, crashed or ran out of time."""


class Worker:
    """Makes calls in one process, and in a new one after a failure.

    Unlike ``multiprocessing``, it does not run the user's script again, and can stop a call.
    """

    _process: Any = None

    def call(self, task: Callable[[], Result], seconds: float) -> Result:
        deadline = monotonic() + seconds
        if self._process is None:
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
            paths = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            self._process = Popen(command, stdin=PIPE, stdout=PIPE, env=os.environ | paths)
        process = self._process
        timer = Timer(seconds, process.kill)
        try:
            timer.start()
            pickle.dump(task, process.stdin)
            process.stdin.flush()
            result, problem = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            problem = f"the process died with status {process.wait()}"
            if monotonic() >= deadline:
                problem = f"stopped after {seconds:.0f} s"
        finally:
            timer.cancel()
        if problem:
            self.close()
            raise WorkerError(problem)
        return result

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    # What libraries print must not get among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    tasks = os.fdopen(0, "rb")
    reply: tuple[object, str | None]
    while tasks.peek():
        try:
            reply = pickle.load(tasks)(), None
        except Exception as error:
            frames = extract_tb(error.__traceback__)
            ours = [frame for frame in frames if f"{os.sep}arrayclust{os.sep}" in frame.filename]
            file = ours[-1].filename.rpartition(f"arrayclust{os.sep}")[2]
            reply = None, f"{type(error).__name__} at {file}:{ours[-1].lineno}: {error}"
        pickle.dump(reply, replies)
        replies.flush()
