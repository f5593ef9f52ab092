"""An embedding model in the ONNX format, from Hugging Face or a folder. It needs the extra `semantic`."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crawler.errors import OpicError, UsageError

DEFAULT = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_SETTINGS = ("tokenizer_config.json", "1_Pooling/config.json", "config_sentence_transformers.json")
_MOST_TOKENS = 512


class Model:
    """Turns a text into a vector of length 1. `fingerprint` differs between models whose vectors do."""

    def __init__(self, name: str, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        weights = next((path for file in _WEIGHTS if (path := folder / file).is_file()), None)
        if weights is None or not (folder / "tokenizer.json").is_file():
            raise UsageError(f"the model {name} needs tokenizer.json, and {' or '.join(_WEIGHTS)}")
        self.name = name
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle threads use a core
        try:
            limits, pooling, settings = (_settings(folder / file) for file in _SETTINGS)
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            tokenizer.padding = None
            tokenizer.truncation = Truncation(min(limits.get("model_max_length", _MOST_TOKENS), _MOST_TOKENS))
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            self._takes_first = bool(pooling.get("pooling_mode_cls_token"))
            prompts = settings.get("prompts", {})
            self._query_prompt = prompts.get("query", "")
            self._passage_prompt = prompts.get("passage") or prompts.get("document", "")
            self.of_query("test")
        except Exception as error:  # both libraries raise plain exceptions
            raise OpicError(f"cannot load the model {name}: {' '.join(str(error).split())}") from error
        with weights.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        self.fingerprint = f"{digest} {self._takes_first} {self._passage_prompt}"

    def of_query(self, text: str) -> NDArray[Any]:
        return self._vector(self._query_prompt + text)

    def of_passage(self, text: str) -> NDArray[Any]:
        return self._vector(self._passage_prompt + text)

    def _vector(self, text: str) -> NDArray[Any]:
        ids = np.array([self._tokenizer.encode(text[: _MOST_TOKENS * 20]).ids], "i8")
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        inputs = {one.name: given[one.name] for one in self._session.get_inputs()}
        vector: NDArray[Any] = self._session.run(None, inputs)[-1][0].astype("f4")
        if vector.ndim == 2:  # one for each token
            vector = vector[0] if self._takes_first else vector.mean(axis=0)
        vector /= np.linalg.norm(vector) or 1
        return vector


def _settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def load(name: str) -> Model:
    """The model in a folder, or of that name on Hugging Face. It is downloaded once, and stays loaded."""
    folder = Path(name).expanduser()
    try:
        return _loaded(str(folder.resolve()) if folder.is_dir() else name)
    except ImportError as error:
        raise OpicError("semantic search needs an extra: pip install 'opic-crawler[semantic]'") from error


@lru_cache(1)
def _loaded(name: str) -> Model:
    return Model(name, Path(name) if Path(name).is_dir() else _downloaded(name))


def _downloaded(name: str) -> Path:
    """The model's folder in Hugging Face's cache. Once its weights are there, no request is sent."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    def fetch(file: str) -> Path | None:
        try:
            return Path(str(hf_hub_download(name, file))).parents[file.count("/")]
        except EntryNotFoundError:
            return None

    try:
        for file in _WEIGHTS:
            if isinstance(path := try_to_load_from_cache(name, file), str):
                folder = Path(path).parents[file.count("/")]
                if (folder / "tokenizer.json").exists():
                    return folder
        if fetch("tokenizer.json"):
            for file in _SETTINGS:
                fetch(file)
            if found := next(filter(None, map(fetch, _WEIGHTS)), None):
                return found
    except Exception as error:  # its HTTP client's errors have no common class
        raise OpicError(_not_found(name) + f" ({str(error).strip().splitlines()[0]})") from error
    raise OpicError(_not_found(name))


def _not_found(name: str) -> str:
    return f"{name} is no folder, and no ONNX model of that name can be downloaded from Hugging Face"
