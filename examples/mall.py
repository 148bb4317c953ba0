"""Segment a mall's (simulated) customers by income and spending, with k-means."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from arrayclust import KMeans, describe, plot

rng = np.random.RandomState(42)
groups = [(80000, 10000, 90, 20), (45000, 8000, 50, 15), (25000, 5000, 30, 10)]
rows = [np.c_[rng.normal(a, b, 100), rng.normal(c, d, 100)] for a, b, c, d in groups]
customers = pd.DataFrame(np.vstack(rows), columns=["income", "spending score"])

model = make_pipeline(StandardScaler(), KMeans(3, n_init=10, random_state=0)).fit(customers)
print(describe(customers, model))

figure, axes = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
plot.clusters(customers, ax=axes[0, 0]).set_title("Customers")
plot.clusters(customers, model, legend=False, ax=axes[1, 0]).set_title("Segments")
plot.boxes(customers, model, ax=axes[0, 1:])
plot.histograms(customers, model, ax=axes[1, 1:])
figure.savefig("mall.png")
