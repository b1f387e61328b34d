"""Copy the gallery that `make docs` has drawn into the checkout, for readers who build no site."""

import ast
import pathlib
import re
import shutil

DOCS = pathlib.Path(__file__).parent

HEADER = """# Gallery

Each script redraws a published figure in under 30 lines. Its time is on two cores, and includes the
compiling. `make figures` runs them all and writes this page.
"""


def entry(script):
    title, _, *text = ast.get_docstring(ast.parse(script.read_text("utf-8"))).splitlines()
    page = (DOCS / "drawn" / f"{script.stem}.rst").read_text("utf-8")
    minutes, seconds = re.search(r"\((\d+) minutes ([\d.]+) seconds\)", page).groups()
    picture = f"figures/{script.stem.split('_', 2)[2]}.png"
    shutil.copy(DOCS / "drawn" / "images" / f"sphx_glr_{script.stem}_001.png", DOCS / picture)
    took = f"[The script]({script.name}) takes {60 * int(minutes) + float(seconds):.0f} s."
    return "\n".join(["", f"## {title}", *text, took, "", f"![{title}](../{picture})", ""])


if __name__ == "__main__":
    entries = map(entry, sorted(DOCS.glob("gallery/plot_*.py")))
    (DOCS / "gallery" / "index.md").write_text(HEADER + "".join(entries), "utf-8")
