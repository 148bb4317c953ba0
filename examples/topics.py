"""From sentences to named topics, with Leiden.

    pip install onnxruntime tokenizers huggingface-hub matplotlib
    python topics.py [sentences.txt]

The file holds a sentence per line. Without one, the sentences are the summaries of SciPy's
functions. The first run downloads the embedding model, which takes 90 MB.
"""

import inspect
import re
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from arrayclust import Leiden

MODEL = "Xenova/all-MiniLM-L6-v2"
SCIPY = "cluster.hierarchy fft integrate interpolate linalg ndimage optimize signal sparse.csgraph"
SCIPY += " sparse.linalg spatial.distance special stats"


def scipy_summaries() -> list[str]:
    modules = [import_module(f"scipy.{name}") for name in SCIPY.split()]
    docs = [inspect.getdoc(getattr(m, name)) or "" for m in modules for name in m.__all__]
    # A ufunc's docstring starts with its signature.
    summaries = [re.sub(r"^(\w+\(.*\)\n+)+", "", doc).partition("\n\n")[0] for doc in docs]
    return sorted({" ".join(summary.split()) for summary in summaries} - {""})


def embed(sentences: list[str]) -> np.ndarray:
    """The mean of each sentence's token vectors, scaled to length one."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    network = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    vectors = np.empty((len(sentences), 384), np.float32)
    by_length = np.argsort([len(sentence) for sentence in sentences])  # for less padding
    for batch in np.array_split(by_length, 1 + len(sentences) // 64):
        tokens = tokenizer.encode_batch([sentences[row] for row in batch])
        ids, mask = np.array([t.ids for t in tokens]), np.array([t.attention_mask for t in tokens])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        vectors[batch] = (network.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def topic_names(sentences: list[str], labels: np.ndarray, n_words: int = 3) -> list[str]:
    """For each topic, the words that are common in it and rare elsewhere."""
    counter = CountVectorizer(stop_words="english", binary=True)
    uses, words = counter.fit_transform(sentences), counter.get_feature_names_out()
    everywhere, names = uses.sum(axis=0).A1, []
    for topic in range(labels.max() + 1):
        here = uses[labels == topic].sum(axis=0).A1
        names.append(", ".join(words[np.argsort(-(here**2) / everywhere, kind="stable")[:n_words]]))
    return names


def main(sentences: list[str], embed: Callable[[list[str]], np.ndarray] = embed) -> list[str]:
    vectors = embed(sentences)
    model = Leiden(random_state=0).fit(vectors)
    names, sizes = topic_names(sentences, model.labels_), np.bincount(model.labels_)

    print(f"{len(sentences):,} sentences in {model.n_clusters_} topics")
    for topic, name in enumerate(names):
        rows = np.flatnonzero(model.labels_ == topic)
        typical = rows[np.argmax(vectors[rows] @ vectors[rows].mean(axis=0))]
        print(f"{sizes[topic]:5}  {name:40}  {sentences[typical][:60]}")
    question = "Find the shortest route between two nodes."
    print(question, "->", names[model.predict(embed([question]))[0]])

    figure, ax = plt.subplots(figsize=(8, 7), layout="constrained")
    ax.barh(range(len(names[:30])), sizes[:30], tick_label=names[:30])
    ax.set(title="The largest topics", xlabel="Sentences")
    ax.invert_yaxis()
    figure.savefig("topics.png")
    return names


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text("utf-8").splitlines() if sys.argv[1:] else scipy_summaries()
    main([line for line in lines if line.strip()])
