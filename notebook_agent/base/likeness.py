"""Says how alike texts are: by their character n-grams, or by an embedding model that runs on this machine.

`embedding` is always the config's setting of that name: None, a model's id on Hugging Face, or its folder.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from notebook_agent.base import extras
from notebook_agent.errors import ProjectError

Matrix = Any  # A row for each text: scipy's sparse matrix of n-grams, or numpy's array of embeddings.
_SCORES_AT_ONCE = 4_000_000
_TEXTS_AT_ONCE = 32
_SHORTLISTS_AT_ONCE = 256
_MOST_TOKENS = 256
_MODEL_FILES = ("tokenizer.json", "onnx/model.onnx")


class Neighbour(NamedTuple):
    position: int  # Among the texts of the index.
    likeness: float  # The cosine: 1 for the same text, and about 0 for one with nothing in common.


def require(embedding: str | None, what: str) -> None:
    """Raise a ProjectError that says what to install, if `what` could not compare texts here."""
    extras.require("embedding" if embedding else "learn", what)


def vectors(texts: Sequence[str], embedding: str | None = None) -> Matrix:
    """Return a row of unit length for each text. N-grams are weighed among these texts, and a blank one has none."""
    return Index(texts, embedding).vectors


class Index:
    """Texts among which to find those that are most like others."""

    def __init__(self, texts: Sequence[str], embedding: str | None = None) -> None:
        require(embedding, "Comparing texts")
        self._encoder = _model(embedding) if embedding else _Ngrams()
        self.vectors: Matrix = self._encoder.fit_transform(texts)
        self._columns: Matrix = None

    def nearest(self, texts: Sequence[str], count: int) -> list[list[Neighbour]]:
        """Return the `count` best matches of each text, best first. Of equal ones, the earlier comes first."""
        import numpy as np

        size = self.vectors.shape[0]
        if not (count := min(count, size)):
            return [[] for _ in texts]
        is_dense = isinstance(self.vectors, np.ndarray)
        if self._columns is None:
            self._columns = self.vectors.T if is_dense else self.vectors.T.tocsr()
        found = []
        at_once = max(1, _SCORES_AT_ONCE // size)
        for start in range(0, len(texts), at_once):
            block = self._encoder.transform(texts[start : start + at_once]) @ self._columns
            for scores in (block if is_dense else block.toarray()).round(5):  # The last digits differ by machine.
                found.append(_best(scores, count))
        return found


def shortlists(
    texts: Sequence[str], among: Sequence[str], count: int, embedding: str | None = None
) -> Iterator[list[Neighbour]]:
    """Yield each text's `count` best matches in `among`, best first. Of equal ones, the earlier comes first.

    This is for names of things: without an embedding, case, accents and punctuation do not count.
    """
    require(embedding, "Comparing texts")
    index = Index(among, embedding) if embedding else _Spellings(among)
    for start in range(0, len(texts), _SHORTLISTS_AT_ONCE):
        yield from index.nearest(texts[start : start + _SHORTLISTS_AT_ONCE], count)


def _best(scores: Matrix, count: int) -> list[Neighbour]:
    import numpy as np

    if not (count := min(count, len(scores))):
        return []
    # Each of `count` slices has a score this high, so nothing lower is needed. It is faster than a partition.
    floor = scores[: len(scores) // count * count].reshape(count, -1).max(axis=1).min()
    good = np.flatnonzero(scores >= floor)
    best = good[np.argsort(-scores[good], kind="stable")[:count]]
    return [Neighbour(int(position), float(scores[position])) for position in best]


class _Spellings:
    """Texts to search by the pairs and triples of characters in their words, of which the rare ones count most.

    A weight is a whole number, which falls by one when twice as many texts have the n-gram. So sums are exact,
    and every machine makes the same shortlists, which saved replies depend on.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        import numpy as np
        from sklearn.feature_extraction.text import CountVectorizer

        self._ngrams = CountVectorizer(
            analyzer="char_wb", ngram_range=(2, 3), preprocessor=_plain, binary=True, dtype=np.int32
        )
        rows = self._ngrams.fit_transform([*texts, "a"])[:-1]  # scikit-learn refuses an empty vocabulary.
        self._holders = rows.tocsc()
        counts = np.diff(self._holders.indptr).tolist()
        weights = [len(texts).bit_length() - count.bit_length() + 1 if count else 0 for count in counts]
        self._squares = np.array(weights, dtype=np.int32) ** 2
        self._lengths = np.sqrt((rows @ self._squares).clip(1))

    def nearest(self, texts: Sequence[str], count: int) -> list[list[Neighbour]]:
        import numpy as np

        found = []
        rows = self._ngrams.transform(texts)
        for ngrams in np.split(rows.indices, rows.indptr[1:-1]):
            squares = self._squares[ngrams]
            length = float(np.sqrt(max(1, squares.sum())))
            best = _best(self._holders[:, ngrams] @ squares / self._lengths, count)
            found.append([Neighbour(position, round(score / length, 5)) for position, score in best])
        return found


def _plain(text: str) -> str:
    """Return the words of a text in any script, without case, accents or punctuation."""
    characters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(filter(_is_plain, characters))


@lru_cache(maxsize=65_536)
def _is_plain(character: str) -> bool:
    is_of_a_word = unicodedata.category(character)[0] in "LMN"  # In Indian scripts, vowels are marks.
    return character.isspace() or (is_of_a_word and not unicodedata.combining(character))


class _Ngrams:
    def __init__(self) -> None:
        import numpy as np
        from sklearn.feature_extraction.text import TfidfVectorizer

        self._tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, dtype=np.float32)

    def fit_transform(self, texts: Sequence[str]) -> Matrix:
        if any(text.strip() for text in texts):
            return self._tfidf.fit_transform(texts)
        return self._tfidf.fit_transform([*texts, "-"])[:-1]  # scikit-learn refuses an empty vocabulary.

    def transform(self, texts: Sequence[str]) -> Matrix:
        return self._tfidf.transform(texts)


class _Model:
    """A sentence model in ONNX. A text's vector is the mean of its tokens' vectors."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Padding, Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(str(folder / _MODEL_FILES[0]))
        tokenizer.truncation, tokenizer.padding = Truncation(_MOST_TOKENS), Padding()
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(str(folder / _MODEL_FILES[1]), options)

    def transform(self, texts: Sequence[str]) -> Matrix:
        import numpy as np

        if not len(texts):
            return self._encode([""])[:0]
        order = np.argsort([len(text) for text in texts], kind="stable")  # Texts of one length need no padding.
        groups = (order[start : start + _TEXTS_AT_ONCE] for start in range(0, len(texts), _TEXTS_AT_ONCE))
        return np.vstack([self._encode([texts[index] for index in group]) for group in groups])[np.argsort(order)]

    fit_transform = transform

    def _encode(self, texts: list[str]) -> Matrix:
        import numpy as np

        encoded = self._tokenizer.encode_batch(texts)
        mask = np.array([each.attention_mask for each in encoded], dtype=np.int64)
        ids = np.array([each.ids for each in encoded], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {each.name: known[each.name] for each in self._session.get_inputs()})[0]
        sums = (tokens * mask[:, :, None].astype(np.float32)).sum(axis=1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)


@lru_cache(maxsize=2)
def _model(embedding: str) -> _Model:
    from huggingface_hub import hf_hub_download

    try:
        folder = Path(embedding)
        if not folder.is_dir():
            tokenizer, _ = (hf_hub_download(embedding, name) for name in _MODEL_FILES)
            folder = Path(tokenizer).parent
        return _Model(folder)
    except Exception as error:  # These three libraries have no base class for their errors.
        raise ProjectError(
            f'The embedding model "{embedding}" cannot be loaded: {str(error).strip().splitlines()[0]}',
            next_step=f"Set embedding: to a Hugging Face id or a folder that has {' and '.join(_MODEL_FILES)}.",
        ) from error
