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
PHOTOGRAPHS = ("binarise", "photograph")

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
        target = ROOT / "docs" / "images" / path.name
        if path.stem in PHOTOGRAPHS:
            picture.save(target.with_suffix(".jpg"), quality=85)
        else:  # a palette makes the file small
            picture.quantize(128, Image.Quantize.FASTOCTREE).save(target, optimize=True)
