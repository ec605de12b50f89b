"""The manual is held to the program."""

import re

from support.system import REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]


def test_every_flag_is_in_the_manual_and_every_variable_on_the_settings_page(lab):
    manual = "".join(page.read_text() for page in PAGES)
    settings = (REPO / "docs/settings.md").read_text()
    flags = {flag["name"]: flag for command in lab.outboxd().run("help", "--json").json()["commands"]
             for flag in command["flags"]}
    assert len(flags) > 30
    assert [name for name in flags if not re.search(f"--{name}(?![\\w-])", manual)] == []
    for name, flag in flags.items():
        if flag["variable"]:
            rows = [line for line in settings.splitlines() if re.match(f"\\|[^|]*`--{name}`", line)]
            assert len(rows) == 1, name
            assert flag["default"] is None or f"`{flag['default']}`" in rows[0].split("|")[2], name


def test_the_settings_page_has_every_shared_setting_with_its_default(env):
    page = (REPO / "docs/settings.md").read_text()
    documented = dict(re.findall(r"^\| `([a-z_]+)` \| `?(.*?)`? \|", page, re.MULTILINE))
    actual = {name: default or "none" for name, default in env.sql("SELECT name, default_value FROM outbox.config()")}
    assert {**documented, "source": "none"} == actual


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], \
                    (page.name, path, anchor)
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`((?:sql|service|include)/[^`]*)`", (REPO / "docs/architecture.md").read_text())
    assert len(named) > 30
    assert [path for path in named if not (REPO / path).exists()] == []
    for function, path in re.findall(r"`(\w+)` in `(service/[^`]*)`", (REPO / "docs/architecture.md").read_text()):
        assert re.search(rf"(?m)^\w.*\b{function}\(", (REPO / path).read_text()), (function, path)
