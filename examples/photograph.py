"""Reduce a photograph to 64 colours: ``python examples/photograph.py [picture.png]``."""

import sys
from time import perf_counter

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

import arrayclust

photograph = load_sample_image("china.jpg")  # by danielbuechele on Flickr, CC BY 2.0
pixels = photograph.reshape(-1, 3)
model = arrayclust.KMeans(64, random_state=0)

start = perf_counter()
model.fit(pixels)
seconds = perf_counter() - start

palette = np.round(model.cluster_centers_).astype(np.uint8)
path = sys.argv[1] if len(sys.argv) > 1 else "photograph.png"
Image.fromarray(np.hstack([photograph, palette[model.labels_].reshape(photograph.shape)])).save(
    path
)
print(f"{len(pixels):,} pixels into 64 colours in {seconds:.3f} s ({model.n_iter_} iterations)")
print(f"Root mean square error: {np.sqrt(model.inertia_ / pixels.size):.1f} of 255")
print(f"Saved before and after as {path}")
