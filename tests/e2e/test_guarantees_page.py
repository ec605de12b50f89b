"""tests/README.md names the tests that hold each promise."""

import re

from support import REPO

TEST_NAME = re.compile(r"`(test_[\w.]+)`")


def test_every_test_that_the_page_names_exists():
    files = list((REPO / "tests/e2e").glob("test_*.py"))
    known = {name for path in files for name in [path.name, *re.findall(r"def (test_\w+)", path.read_text())]}
    named = set(TEST_NAME.findall((REPO / "tests/README.md").read_text()))
    assert named and not named - known


def test_every_promise_has_its_section():
    promise = re.compile(r"(?m)^## \d\. .*")
    promises = promise.findall((REPO / "docs/guarantees.md").read_text())
    assert promises and promises == promise.findall((REPO / "tests/README.md").read_text())
