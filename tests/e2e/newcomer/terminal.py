"""A terminal window with bash in it."""

import os
import pty
import re
import sys
import termios
from contextlib import suppress

import psutil

from tests.e2e.harness import PATIENCE
from tests.e2e.newcomer.page import find
from tests.standins.chat import until

CONTROL_C, CONTROL_D = "\x03", "\x04"
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
_TAKE_THE_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


class Terminal:
    """An async context manager. Its prompt shows the last command's exit code."""

    def __init__(self, env):
        self._env = env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "PS1": "[exit $?]$ "}
        self._output = bytearray()
        self._read_up_to = 0

    async def __aenter__(self):
        self._ours, self._theirs = pty.openpty()
        os.set_blocking(self._ours, False)
        termios.tcsetwinsize(self._ours, (50, 160))
        self._shell = psutil.Popen(
            [sys.executable, "-c", _TAKE_THE_TERMINAL, "bash", "--norc", "--noediting"],
            env=self._env,
            cwd=self._env["HOME"],
            stdin=self._theirs,
        )
        await self.command_succeeds()
        return self

    async def __aexit__(self, *_):
        for process in (*self._shell.children(recursive=True), self._shell):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._shell.wait()
        os.close(self._ours)
        os.close(self._theirs)

    @property
    def screen(self):
        """All that it has shown so far, without colours."""
        with suppress(BlockingIOError):
            while True:
                self._output += os.read(self._ours, 65536)
        return _ESCAPE_SEQUENCE.sub("", self._output.decode(errors="ignore")).replace("\r", "")

    def press(self, key):
        os.write(self._ours, key.encode())

    def type(self, line):
        self.press(f"{line}\r")

    async def shows(self, sample, patience=PATIENCE):
        """Wait for the sample, after whatever was last waited for. Returns the text found."""
        try:
            found = await until(lambda: find(sample, self.screen[self._read_up_to :]), patience)
        except TimeoutError:
            raise AssertionError(f"{sample!r} did not appear:\n{self.screen}") from None
        self._read_up_to += found.end()
        return found[0]

    async def command_succeeds(self):
        assert await self.shows("[exit …]$") == "[exit 0]$", self.screen

    async def start(self, commands):
        """Type each command when the one before has succeeded. The last is left running."""
        for command in commands[:-1]:
            self.type(command)
            await self.command_succeeds()
        self.type(commands[-1])

    async def run(self, commands):
        await self.start(commands)
        await self.command_succeeds()
