"""Tell a dense core of (simulated) customers from a thin ring around it, with DBSCAN."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from arrayclust import DBSCAN, describe, plot

rng = np.random.RandomState(42)
angle = rng.uniform(0, 2 * np.pi, 100)
ring = np.c_[80000 * np.cos(angle) + 90000, 80 * np.sin(angle) + 80]
middle = np.c_[rng.normal(50000, 8000, 100), rng.normal(50, 10, 100)]
thrifty = np.c_[rng.uniform(20000, 40000, 100), rng.normal(30, 5, 100)]
customers = pd.DataFrame(np.vstack([ring, middle, thrifty]), columns=["income", "spending score"])

model = make_pipeline(StandardScaler(), DBSCAN(eps=0.3, min_samples=10)).fit(customers)
print(describe(customers, model))

figure, axes = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
plot.clusters(customers, ax=axes[0, 0]).set_title("Customers")
plot.clusters(customers, model, legend=False, ax=axes[1, 0]).set_title("One cluster, and noise")
plot.boxes(customers, model, ax=axes[0, 1:])
plot.histograms(customers, model, ax=axes[1, 1:])
figure.savefig("ring.png")
