from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Plan:
    seed: int
    messages: int  # at least
    kills: int  # at least; from ten on, every kind of fault happens
    aimed_kills: int = 0  # beside those, at alerts and scheduled runs; ten hit every moment
    look: bool = True  # without it the product resends blindly, which the run must notice
    workers: bool = False  # a hub and two Temporal workers
    quick: bool = False  # leaves out outages, crowds, the full disk and poisoned posts
