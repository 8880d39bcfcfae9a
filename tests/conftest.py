"""Deselects the tests that do not apply to the build. See pyproject.toml."""

from support.build import EMULATOR, SANITIZER

APPLIES = {"unsanitized": not SANITIZER, "unemulated": not EMULATOR}


def applies(item):
    return all(APPLIES.get(marker.name, True) for marker in item.iter_markers())


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)
