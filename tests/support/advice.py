"""Reads the text of an advice, so that a test can follow it to the letter."""

import re

UNITS = {"B": 0, "KiB": 10, "MiB": 20, "GiB": 30, "TiB": 40, "PiB": 50, "EiB": 60}
SIZE = r"([\d.]+) ((?:[KMGTPE]i)?B)\b"
PROCESS = r"pid (\d+) \((.*?)\)(?=,| and pid)"
CONDITION = "; if its tensors outgrow "
ALTERNATIVE = "; if the cap must stay, "
ASIDE = r", which a job with POOL_SLEEP=auto [^;]*"
ALLOCATOR_VARIABLES = ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"]
DEFAULTS = {
    "POOL_BACKING": "auto",
    "POOL_FRAMEWORK": "auto",
    "POOL_FREE": "sync",
    "POOL_LOG_INTERVAL_MS": "0",
    "POOL_STACKS": "0",
    "POOL_VMM_PAGE": "2M",
}


def in_effect(settings, name):
    if settings.get(name) is not None:
        return str(settings[name])
    has_floor = settings.get("GROWTH_MODE") in ("fixed", "naive_best_fit")
    has_floor = settings.get("POOL_FLOOR", int(has_floor)) not in (0, "0")
    if name == "POOL_FRACTION":
        return "0.9" if has_floor and not settings.get("POOL_LIMIT") else "1"
    if name == "POOL_FLOOR" and not has_floor:
        return "0"
    return DEFAULTS.get(name)


def meaning(value):
    """Makes 1G equal to 1024M, and 1 to 1.0."""
    found = re.fullmatch(r"([\d.]+)([MG]?)", value or "")
    if not found:
        return value
    return float(found[1]) * {"": 1, "M": 1 << 20, "G": 1 << 30}[found[2]]


class Advice:
    def __init__(self, text):
        self.text = text
        cure, _, self.cost = text.rpartition("; cost: ")
        assert cure and self.cost, f"no cost is given: {text}"
        self.processes = {int(pid): words for pid, words in re.findall(PROCESS, cure)}
        # A neighbour's command may have words that look like settings.
        self.cure = re.sub(ASIDE, "", re.sub(PROCESS, "it", cure))
        assert not re.search(r"\b0 B\b|[{}]", self.cure), text

    def size_bytes(self, lead=""):
        number, unit = re.search(lead + SIZE, self.cure).groups()
        return int(float(number) * (1 << UNITS[unit]))

    def line(self):
        """The file and the line number that it names."""
        name, number = re.search(r"(\S+\.py):(\d+)", self.cure).groups()
        return name, int(number)

    def call(self):
        return re.search(r"[\w.]+\(\)(?:\.\w+\(\))*", self.cure)[0]

    def commands(self):
        """The arguments of each vrampool command that it names."""
        found = re.findall(r"vrampool (\w+ \d+(?: \d+=\w+)?)", self.cure)
        return [words.split() for words in found]

    def part(self, whose):
        """The words for the job itself, or for the neighbours that it names."""
        if not self.cure.startswith("restart "):
            return self.cure
        theirs, _, own = self.cure.partition("; this job then also needs ")
        return theirs if whose == "neighbour" else own

    def applied_to(self, settings, whose="job", outgrows=False):
        """`outgrows` takes up what is offered in case the tensors grow further."""
        words = self.part(whose).partition(ALTERNATIVE)[0]
        if not outgrows:
            words = words.partition(CONDITION)[0]
        changed = dict(settings)
        for name in re.findall(r"\bno ([A-Z]+_[A-Z_]+)", words):
            assert changed.pop(name, None), f"{name} is unset already: {self.text}"
        if "no expandable_segments" in words:
            assert [name for name in ALLOCATOR_VARIABLES if changed.pop(name, None)]
        before = dict(changed)
        for name, value in re.findall(r"\b([A-Z]+_[A-Z_]+)=(\S*[^\s,;])", words):
            was = in_effect(before, name)
            assert meaning(was) != meaning(value), f"{name} is {was}: {self.text}"
            changed[name] = value
        return changed
