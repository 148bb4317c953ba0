"""What the hidden Markov estimators share whose steps are rows of numbers."""

from typing import ClassVar

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.params import check_int
from arrayclust.mixture.gaussian.moments import EmptyColumnError
from arrayclust.mixture.hmm.base import HiddenMarkovModel
from arrayclust.mixture.hmm.sequence_input import join, sequences_of, unobserved_steps
from arrayclust.mixture.hmm.sequences import Sequences


class RowHMM(HiddenMarkovModel):
    _by_column: ClassVar[str]  # the letter of an attribute whose last axis is the columns

    @property
    def n_features(self) -> int:
        """hmmlearn's name for the number of columns. It follows the emissions, whatever is set."""
        return np.shape(getattr(self, self._attributes[self._by_column]))[-1]

    @n_features.setter
    def n_features(self, value: int) -> None:
        check_int("n_features", value, 1)

    def _sequences(
        self, X: object, lengths: object, *, fit: bool, several: bool = False
    ) -> Sequences:
        """`several` says that X, without `lengths`, would hardly be a single sequence."""
        is_known = not fit or self._given(self._by_column)
        width = getattr(self, "n_features", None) if is_known else None
        steps, lengths = join(X, lengths, width=1 if several and width is None else width)
        rows = self._rows(steps, fit=fit, finite=False)
        if not fit and width not in (None, rows.n_columns):
            name = self._attributes[self._by_column]
            raise ValueError(f"X has {rows.n_columns} features, but {name} has {width}.")
        steps = rows.whole().X
        sequences = sequences_of(steps, lengths, rows.input_device)
        sequences.unobserved = unobserved_steps(steps)
        return sequences

    def _gaps(self, sequences: Sequences) -> Array:
        """Which values were not observed, of sequences that have gaps."""
        return backend_of(sequences.steps).xp.isnan(sequences.steps)

    def _learnable(self, sequences: Sequences) -> Sequences:
        if sequences.unobserved is None or self._given(self._by_column):
            return sequences
        gaps = self._gaps(sequences)
        if (empty := to_host(backend_of(gaps).xp.all(gaps, axis=0))).any():
            names = getattr(self, "feature_names_in_", range(len(empty)))
            raise EmptyColumnError(names[empty.argmax()])
        return sequences
