"""A worker process that stays warm between calls, can be killed at any moment, and ends when its parent does.

A process pool would not do: one death there fails every pending call, and Dask's daemonic workers cannot start one.
"""

import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, TypeVar, cast

from pipeline.engine.resources import own_process, thread_environment
from pipeline.errors import UserError

T = TypeVar("T")

_START = f"import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); from {__name__} import serve; serve()"


class WorkerDied(UserError):
    """The process was killed or crashed in the middle of a call."""


class WorkerError(Exception):
    """An unexpected exception in a worker. The message is its traceback."""


class Child:
    """A fresh interpreter in which every library loads with `threads` threads."""

    def __init__(self, threads: int) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, json.dumps(sys.path), *sys.argv[1:2]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | thread_environment(threads),
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """`function(*arguments)`, run in the process. The function is sent by name."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            requests.write(pickle.dumps((function, arguments)))
            requests.flush()
            error, value = pickle.load(replies)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise WorkerDied(f"The worker process {_fate(self._process.wait())}.") from None
        if error:
            raise error
        return cast("T", value)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()


def _fate(code: int) -> str:
    if code == -9:
        return "was killed, most often for lack of memory"
    return f"crashed: {signal.strsignal(-code)}" if code < 0 else f"exited with code {code}"


def serve() -> None:
    """Answer calls until the parent goes away."""
    own_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what tasks print must stay out of the replies
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, calls), daemon=True).start()
    while True:
        reply = _answer(*calls.get())
        sys.stdout.flush()
        replies.write(pickle.dumps(reply))
        replies.flush()


def _listen(requests: BinaryIO, calls: queue.SimpleQueue[Any]) -> None:
    """A worker that outlived a killed run would keep its locks and its memory."""
    try:
        while True:
            calls.put(pickle.load(requests))
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    os._exit(1)


def _answer(function: Callable[..., object], arguments: tuple[object, ...]) -> tuple[Exception | None, object]:
    try:
        return None, function(*arguments)
    except UserError as error:
        return UserError(str(error)), None
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            return OSError(error.errno, error.strerror, error.filename), None
        return WorkerError(f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"), None
