"""The frozen encoder's hidden states and the length features, computed once for all folds and seeds."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import tee
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backends_tat import EncodedWindow, WindowInputs
from data_tat.atomic_io import recover_interrupted_writes, write_file_atomically
from data_tat.temporary_directories import create_private_directory
from essay_tat.distributed import map_distributed
from essay_tat.progress import create_progress_bar
from essay_tat.training.pretrained_encoder import PretrainedEncoder, compute_encoder_digest
from head_tat import compute_length_features
from processes_tat import map_in_processes
from windowing_tat import TokenSequence


@dataclass
class _PreparedText:
    windows: list[WindowInputs]  # empty if `path` already exists
    length_features: Tensor
    path: Path


@dataclass
class _EncodedText:
    path: Path  # a .npy file of shape (tokens, hidden)
    mean_state: Tensor  # (hidden,)


class FeatureCache:
    """Lazily computed features of a fixed set of texts, looked up by text.

    The first request for hidden states encodes all texts, so every process must make it at the same point. Token-level
    states are kept on disk. They can be inverted to recover the text, so they are deleted when the cache's `with` block
    ends, unless `directory` is given.

    Args:
        texts: The texts whose hidden states may be requested.
        encoder: The pretrained encoder. Without one, only length features are available, and they count words.
        device: The device to run the encoder on.
        directory: A directory that keeps the hidden states between runs, or None for a temporary one.
    """

    def __init__(
        self, texts: Iterable[str], encoder: PretrainedEncoder | None, device: torch.device, directory: Path | None
    ) -> None:
        self._texts = list(dict.fromkeys(texts))
        self._encoder = encoder
        self._device = device
        self._directory = directory
        self._length_features: dict[str, Tensor] = {}
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    @property
    def encoder(self) -> PretrainedEncoder:
        """The pretrained encoder. It is available only to trainers that set `produces_model`."""
        if self._encoder is None:
            raise RuntimeError("No encoder was loaded, because the trainer's produces_model is False.")
        return self._encoder

    @property
    def hidden_size(self) -> int:
        """The size of the encoder's hidden states."""
        return len(self._encoded_texts[self._texts[0]].mean_state)

    def load_hidden_states(self, text: str) -> Tensor:
        """Return the states that the head pools for `text`, memory-mapped, of shape (tokens, hidden)."""
        return torch.from_numpy(np.load(self._encoded_texts[text].path, mmap_mode="c"))

    def get_mean_states(self, texts: Sequence[str]) -> Tensor:
        """Return each text's hidden states averaged over its tokens, in fp32, of shape (texts, hidden)."""
        if not texts:
            return torch.empty(0, self.hidden_size)
        return torch.stack([self._encoded_texts[text].mean_state for text in texts])

    def get_length_features(self, texts: Sequence[str]) -> Tensor:
        """Return the model's length features of each text, of shape (texts, 2)."""
        for text in texts:
            if text not in self._length_features:
                self._length_features[text] = self._compute_length_features(text)
        return torch.stack([self._length_features[text] for text in texts])

    def _tokenize(self, text: str) -> Tensor:
        """Return the token ids of `text` without its unrelated passages. These alone determine its features."""
        ids = self.encoder.tokenize(text)
        return ids[~self.encoder.preprocessor.find_unrelated_tokens(ids)]

    def _compute_length_features(self, text: str) -> Tensor:
        if self._encoder is not None:
            return self._encoder.preprocessor.compute_length_features(self._tokenize(text))
        _, word_ids = np.unique(text.split(), return_inverse=True)
        return compute_length_features(torch.tensor(word_ids))

    def _create_directory(self) -> Path:
        if self._directory is None:
            return self._exit_stack.enter_context(create_private_directory())
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        recover_interrupted_writes(self._directory)
        return self._directory

    @cached_property
    def _encoded_texts(self) -> dict[str, _EncodedText]:
        """Encode every text that is not on disk yet, dividing the work among processes, and threads or batches."""
        directory = self._create_directory()
        model = self.encoder.create_model().to(self._device)
        encoder_digest = b"" if self._directory is None else compute_encoder_digest(model)
        # fp16 rounding errors average out over an essay's tokens, but `cls` pooling reads only one token.
        storage_dtype = torch.float32 if model.config.pooling == "cls" else torch.float16

        def prepare_text(text: str) -> _PreparedText:
            ids, windower = self._tokenize(text), model.windower
            path = directory / f"{hashlib.sha256(encoder_digest + ids.numpy().tobytes()).hexdigest()}.npy"
            windows = [] if path.exists() else windower.build_inputs(TokenSequence(ids), model.get_input_embeddings())
            return _PreparedText(windows, self.encoder.preprocessor.compute_length_features(ids), path)

        def get_states(text: _PreparedText, outputs: list[EncodedWindow]) -> NDArray[np.floating]:
            if not outputs:
                return np.load(text.path)
            return model.select_states_to_pool(outputs).to(storage_dtype).cpu().numpy()

        # On a CPU, the encoder's threads already use every core.
        worker_count = None if model.uses_batches else 0
        encoder_inputs, prepared_texts = tee(
            map_in_processes(lambda texts: list(map(prepare_text, texts)), self._texts, worker_count)
        )
        all_states = map_distributed(partial(model.map_encoded, get_states), encoder_inputs)
        results = zip(all_states, prepared_texts, self._texts, strict=True)
        encoded_texts = {}
        progress_bar = create_progress_bar(results, "Reading essays", total=len(self._texts), unit=" essays")
        for hidden_states, prepared, text in progress_bar:
            # Every process writes every file, because the processes may not share a disk.
            if not prepared.path.exists():
                with write_file_atomically(prepared.path, is_cache=True) as temporary_path:
                    np.save(temporary_path, hidden_states)
            encoded_texts[text] = _EncodedText(prepared.path, torch.from_numpy(hidden_states).float().mean(0))
            self._length_features[text] = prepared.length_features
        return encoded_texts
