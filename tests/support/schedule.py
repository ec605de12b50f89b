"""Hands tests to the workers so that they all end together."""

from typing import Any

from xdist.scheduler import LoadScheduling


class OneByOne(LoadScheduling):
    """xdist hands out runs of 40 neighbours, so one worker gets all the long tests of a file and ends minutes late."""

    def _send_tests(self, node: Any, num: int) -> None:
        """A worker starts a test only once it knows the next, so it holds two."""
        room = 2 - len(self.node2pending[node])
        if room > 0:
            super()._send_tests(node, min(num, room))
