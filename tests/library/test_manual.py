"""The manual's links and the source paths that it names exist."""

import re

import pytest
from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def is_valid_link(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_resolve(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", text)
    paths = re.findall(r"(?<![\w/])(?:src|cuda|cmake|tests|inputs|postproc|scripts|examples)/[\w./-]*\w", text)
    assert [link for link in links if not is_valid_link(page, link)] == []
    assert [path for path in paths if not (ROOT / path).exists()] == []
