"""Spares local steps their imports, which take longer than a small round's work.

The controller keeps a process that has made them, and it forks for each job that asks. The fork
writes to the job's log, ends with the job, and hands it the exit status.
"""

import atexit
import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from luciola.launcher.entry import run_step, step_named
from luciola.launcher.layout import workflow_root
from luciola.parallel import threads_that_sleep, with_threads

ADDRESS = "LUCIOLA_WARM"  # environment: the name of the socket; empty where a job must start afresh
_OF_A_MODEL = ("luciola.surrogates.networks", "scipy.optimize", "scipy.spatial.transform")
# What these steps import as they go. The user's own code is imported anew in each job.
_LATE = dict.fromkeys(("train", "study_run"), _OF_A_MODEL)
_LATE["label"] = "ase.neighborlist", "ase.io", "scipy.spatial"


def start() -> None:
    """Only Linux has sockets without a file, and system libraries that survive a fork."""
    if sys.platform != "linux":
        return
    os.environ[ADDRESS] = f"luciola-{os.urandom(16).hex()}"
    with socket.create_server(f"\0{os.environ[ADDRESS]}", family=socket.AF_UNIX) as listener:
        words = [sys.executable, workflow_root() / "scripts/step.py", "--serve", listener.fileno()]
        server = subprocess.Popen(
            [*map(str, words)],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | threads_that_sleep(),
        )
    atexit.register(server.communicate)


def _is_ours(connection: socket.socket) -> bool:
    """Any user of the machine can reach such a socket."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return memoryview(credentials).cast("I")[1] == os.geteuid()


def ask(words: list[str]) -> int | None:
    """The step's exit status, or None if nobody takes it on."""
    if not os.environ.get(ADDRESS):
        return None
    with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
        connection.connect(f"\0{os.environ[ADDRESS]}")
        if _is_ours(connection):
            socket.send_fds(connection, [b"\n"], [0, 1, 2])
            connection.sendall(json.dumps([words, dict(os.environ)]).encode() + b"\n")
            if answer := connection.makefile("rb").read():  # until the fork is gone
                return answer[1] if answer[1:] else 1
    return None


def serve(descriptor: int) -> int:
    """Until the controller, which holds the other end of the standard input, is gone."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    listener, forks = socket.socket(fileno=descriptor), list[int]()
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        forks = [pid for pid in forks if not os.waitpid(pid, os.WNOHANG)[0]]
        with listener.accept()[0] as connection:
            streams = socket.recv_fds(connection, 1, 3)[1] if _is_ours(connection) else []
            if streams and (line := connection.makefile("rb").readline()).endswith(b"\n"):
                words, environment = json.loads(line)
                step_named(words[0])
                for name in _LATE.get(words[0], ()):
                    importlib.import_module(name)
                gc.freeze()
                if not (pid := os.fork()):
                    listener.close()
                    return _work(connection.dup(), streams, words, environment)
                forks.append(pid)
            for stream in streams:
                os.close(stream)
    listener.close()
    for pid in forks:
        os.waitpid(pid, 0)
    return 0


def _work(
    job: socket.socket, streams: list[int], words: list[str], environment: dict[str, str]
) -> int:
    for descriptor, stream in enumerate(streams):
        os.dup2(stream, descriptor)
    os.environ.update(environment)
    importlib.import_module("numpy.random").seed()  # or each job's calculator draws the same
    job.sendall(b"+")
    threading.Thread(target=lambda: job.recv(1) or os._exit(1), daemon=True).start()
    with with_threads(int(environment["OMP_NUM_THREADS"])):
        status = run_step(words)
    job.sendall(bytes([status]))
    if words[0] != "label":  # an orderly exit is slow, and only a calculator may rely on one
        sys.stdout.flush()
        os._exit(status)
    return status
