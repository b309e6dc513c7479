"""GitHub's documented rate limits, for one token."""

from collections import deque

from tests.standins.github_api import Refusal

REQUESTS_AN_HOUR = 5_000
POINTS_A_MINUTE = 900  # a read costs one, even if nothing has changed, and a write costs five


class Allowance:
    def __init__(self, now):
        self.hourly_limit = REQUESTS_AN_HOUR
        self.points_limit = POINTS_A_MINUTE
        self.used = 0  # in this hour
        # Since the start:
        self.made = 0
        self.counted = 0
        self.refused = 0
        self.most_in_an_hour = 0
        self.most_points_in_a_minute = 0
        self._now = now
        self._resets_at = 0
        self._points = deque()  # when each was spent

    def admit(self, method):
        now = self._now()
        self.made += 1
        if now >= self._resets_at:
            self._resets_at = now + 3_600
            self.used = 0
        while self._points and self._points[0] <= now - 60:
            self._points.popleft()
        self._points.extend([now] * (1 if method == "GET" else 5))
        self.most_points_in_a_minute = max(self.most_points_in_a_minute, len(self._points))

        if self.used >= self.hourly_limit:
            self.refused += 1
            raise Refusal(403, "API rate limit exceeded.")
        if len(self._points) > self.points_limit:
            self.refused += 1
            raise Refusal(403, "You have exceeded a secondary rate limit.", {"Retry-After": "60"})

    def charge(self):
        """For each answer but a 304."""
        self.counted += 1
        self.used = min(self.used + 1, self.hourly_limit)
        self.most_in_an_hour = max(self.most_in_an_hour, self.used)

    @property
    def headers(self):
        return {
            "X-RateLimit-Limit": self.hourly_limit,
            "X-RateLimit-Used": self.used,
            "X-RateLimit-Remaining": self.hourly_limit - self.used,
            "X-RateLimit-Reset": self._resets_at,
        }
