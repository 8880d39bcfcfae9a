"""Reading the JSON log that a test's jobs write."""

import json


class LogReader:
    def __init__(self, log):
        self.log = log

    def records(self, kind=None):
        """Leaves out a last line that is still being written."""
        lines = self.log.read_text().split("\n")[:-1]
        return [r for r in map(json.loads, lines) if kind in (None, r["type"])]

    def device(self, kind="summary"):
        """The one device of the last record of that kind."""
        (device,) = self.records(kind)[-1]["devices"]
        return device

    def messages(self):
        return "\n".join(record["text"] for record in self.records("message"))
