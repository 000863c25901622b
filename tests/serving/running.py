"""A real `t2t-server` on a free port of loopback."""

import contextlib
import re
import subprocess


@contextlib.contextmanager
def running(command):
    """Gives the process and its address."""
    with subprocess.Popen([*command, "--port=0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            said = []
            for line in process.stderr:
                if found := re.search(r"Serving on (\S+)", line):
                    yield process, found[1]
                    return
                said.append(line)
            raise AssertionError("".join(said))
        finally:
            process.kill()
