"""A terminal's side of its hub: its owner, and its `TurnObserver`."""

import os

import psutil


class Console:
    def __init__(self, drift=0):
        """An owner is a process id and that process's start, which may be a few seconds out.

        So a small `drift` makes a second living process, and a large one a process that has ended.
        """
        self.owner = f"{os.getpid()}:{psutil.Process().create_time() + drift:.0f}"
        self.steps = []
        self.results = []

    def progressed(self, turn, progress):
        self.steps.append(progress.step)

    def ended(self, turn, result, outcome):
        self.results.append((turn.reply_to, result, outcome and outcome.text))
