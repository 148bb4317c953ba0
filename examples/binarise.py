"""Turn a grey photograph into black and white, by clustering its grey levels in two."""

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from arrayclust import KMeans, plot

photograph = load_sample_image("flower.jpg")  # by vultilion on Flickr, CC BY 2.0
grey = np.asarray(Image.fromarray(photograph).convert("L"))
pixels = grey.reshape(-1, 1)

model = KMeans(2, init=[[0], [255]]).fit(pixels)
print(f"Pixels above {model.cluster_centers_.mean():.1f} become white")

figure, axes = plt.subplots(1, 3, figsize=(11, 2.7), layout="constrained")
axes[0].imshow(grey, cmap="gray").axes.set_axis_off()
axes[1].imshow(model.labels_.reshape(grey.shape), cmap="gray").axes.set_axis_off()
plot.histograms(pixels, model, bins=64, ax=axes[2])[0].set(xlabel="grey level", ylabel="pixels")
figure.savefig("binarise.png")
