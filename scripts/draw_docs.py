"""Redraw docs/images from the examples: ``python scripts/draw_docs.py [example ...]``."""

import runpy
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
WIDTH = 1100

matplotlib.use("agg")
names = sys.argv[1:] or sorted(path.stem for path in (ROOT / "examples").glob("*.py"))
del sys.argv[1:]
with TemporaryDirectory() as folder, chdir(folder):
    for name in names:
        print(f"\n== {name}")
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    for path in Path(folder).glob("*.png"):
        picture = Image.open(path).convert("RGB")
        picture.thumbnail((WIDTH, 2 * WIDTH))
        # A palette makes the files small. The octree keeps rare colours, but bands photographs.
        method = "MEDIANCUT" if path.stem in ("binarise", "photograph") else "FASTOCTREE"
        small = picture.quantize(128, Image.Quantize[method])
        small.save(ROOT / "docs" / "images" / path.name, optimize=True)
