import re
import sys
import types
from pathlib import Path

import pytest

from docs.write_api import api_reference

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# A fence with a title holds code that needs an NPU or the reader's own files.
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if SNIPPET.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "snippets.py"  # In a file, because the DSL reads its kernels' source.
    script.write_text("\n".join(SNIPPET.findall(page.read_text("utf-8"))), "utf-8")
    module = types.ModuleType("snippets")
    monkeypatch.setitem(sys.modules, "snippets", module)
    exec(compile(script.read_text("utf-8"), script, "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    written = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert written == api_reference(), "run: python docs/write_api.py"
