"""Headless Chromium."""

import json
import os
import subprocess
import tempfile
from types import SimpleNamespace
from urllib.parse import unquote

from tests.support.cluster import require


def chromium(*arguments):
    require("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync hide-scrollbars" + (" no-sandbox" if os.geteuid() == 0 else "")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={profile}"]
        return subprocess.run([*command, *arguments], capture_output=True, text=True, check=True, timeout=120).stdout


# A report runs no script, so another page frames it and looks inside.
PROBE = """<body><iframe src="{page}" style="width: {width}px; height: 900px"></iframe><script>
onload = () => {{
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  document.body.textContent = encodeURIComponent(JSON.stringify({{
    text: page.body.innerText,
    tags: all("*").map(each => each.localName),
    headings: all("h1, h2, h3").map(each => each.innerText),
    rows: all("tbody tr").filter(row => row.checkVisibility()).map(row => [...row.cells].map(cell => cell.innerText)),
    images: all("img").map(each => each.naturalWidth),
    requests: frames[0].performance.getEntriesByType("resource").map(each => each.name),
    dead_links: all("a").filter(each => !page.getElementById(each.hash.slice(1))).map(each => each.href),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  }}));
}};
</script>"""


def look_at(page, width=1280):
    """What Chromium makes of a page, once sure that it is whole and asks for nothing else."""
    probe = page.with_name("probe.html")
    probe.write_text(PROBE.format(page=page.name, width=width))
    dom = chromium("--allow-file-access-from-files", "--dump-dom", probe.as_uri())
    seen = SimpleNamespace(**json.loads(unquote(dom.partition("<body>")[2].partition("</body>")[0])))
    assert (seen.requests, seen.dead_links, seen.overflow) == ([], [], 0)
    assert all(seen.images)
    assert "script" not in seen.tags
    return seen
