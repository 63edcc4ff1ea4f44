"""A child process that cannot outlive ours.

A shell starts it, and kills it when a line or the end of the file comes on a pipe from us. The system closes
that pipe however we die. Linux's parent-death signal would not do: it fires when the starting thread ends.
Windows has no such shell, and there the process must watch that pipe itself.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

_GUARD = """
"$@" </dev/null >/dev/null &
trap '' HUP INT QUIT TERM
echo $!
exec >/dev/null 2>&1
read -r _
kill -KILL $!
wait
"""

_KEPT_OUTPUT = 2000


def _start(command: Sequence[str], descriptors: Sequence[int]) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    if sys.platform == "win32":
        for handle in descriptors:
            os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(descriptors)})
        return subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=pipe, startupinfo=inherited)
    guarded = ["/bin/sh", "-c", _GUARD, "sh", *command]
    return subprocess.Popen(guarded, 0, stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=descriptors)


class GuardedProcess:
    def __init__(self, command: Sequence[str], descriptors: Sequence[int]) -> None:
        self._shell = _start(command, descriptors)
        assert self._shell.stdin and self._shell.stdout and self._shell.stderr
        self._shell_input, self._errors = self._shell.stdin, self._shell.stderr
        with self._shell.stdout:
            self.pid = self._shell.pid if sys.platform == "win32" else int(self._shell.stdout.readline())
        self._output = b""
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def wait_for_exit(self, seconds: float | None) -> str | None:
        """Its last error messages, or None if it is still running after that time."""
        self._watcher.join(seconds)
        return None if self._watcher.is_alive() else self._output.decode(errors="replace").strip()

    def stop(self) -> None:
        self._dismiss_shell()
        # The garbage collector may call this on any thread.
        if self._watcher is not threading.current_thread():
            if self._shell.returncode < 0 and self._watcher.is_alive():
                with suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGKILL)  # somebody has killed the shell alone
            self._watcher.join()
        self._shell_input.close()

    def _watch(self) -> None:
        """The messages end when the process does, and then the shell can go too."""
        with self._errors:
            for line in self._errors:
                if b"info: " not in line and b"warning: " not in line:
                    self._output = (self._output + line)[-_KEPT_OUTPUT:]
        self._dismiss_shell()

    def _dismiss_shell(self) -> None:
        with suppress(OSError, ValueError):
            self._shell_input.write(b"\n")
            if sys.platform == "win32":
                self._shell_input.close()
        self._shell.wait()
