"""Scoring in threads preserves order, errors and scores."""

import copy
import pickle
import threading

import pytest
import tiny
import torch

from essay_tat.checkpoints.loading import Checkpoint
from parallel_tat import map_in_threads

pytestmark = pytest.mark.usefixtures("enable_onednn", "two_threads")
ESSAYS = [tiny.generate_essay(sentences=count, seed=count) for count in (2, 30, 5, 11, 1, 7, 3)]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_scores_are_independent_of_threads_grad_mode_and_copying(checkpoint, precision):
    loaded = Checkpoint.load(checkpoint, precision)
    inputs = loaded.tokenizer(ESSAYS, padding=True, return_tensors="pt")
    expected = loaded.model(**inputs).scores
    assert expected.requires_grad
    with torch.inference_mode():
        for model in loaded.model, copy.deepcopy(loaded.model), pickle.loads(pickle.dumps(loaded.model)):
            torch.testing.assert_close(model(**inputs).scores, expected.detach(), atol=1e-4, rtol=0)
    scorer = loaded.create_pipeline()
    texts = [*ESSAYS, ""]
    assert scorer(texts, method="evidence") == [scorer(text, method="evidence") for text in texts]


def test_map_keeps_order_bounds_prefetch_and_restores_thread_count():
    consumed_inputs, new_thread_counts = [], []
    inputs = (consumed_inputs.append(number) or number for number in range(100))
    results = map_in_threads(lambda number: (number, torch.get_num_threads()), inputs)
    assert next(results) == (0, 1)
    assert len(consumed_inputs) < 12
    assert [number for number, _ in results] == list(range(1, 100))
    (thread := threading.Thread(target=lambda: new_thread_counts.append(torch.get_num_threads()))).start()
    thread.join()
    assert new_thread_counts == [torch.get_num_threads()] == [2]


def test_worker_error_propagates():
    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda number: 1 / number, [3, 2, 1, 0, 5]))


def test_results_before_input_error_are_yielded():
    results = []
    with pytest.raises(ZeroDivisionError):
        results.extend(map_in_threads(abs, (6 // number for number in (1, 2, 3, 0))))
    assert results == [6, 3, 2]


def test_nested_map_runs_in_its_worker_thread():
    def collect_thread_ids(_):
        return {threading.get_ident(), *map_in_threads(lambda _: threading.get_ident(), "abc")}

    torch.set_num_threads(16)
    assert all(len(thread_ids) == 1 for thread_ids in map_in_threads(collect_thread_ids, range(9)))


def test_hooks_run_in_calling_thread_and_dataset_result_has_length(checkpoint):
    scorer, thread_ids = Checkpoint.load(checkpoint).create_pipeline(), set()
    scorer.model.roberta.register_forward_hook(lambda *_: thread_ids.add(threading.get_ident()))
    records = scorer(torch.utils.data.Subset(ESSAYS, range(5)))
    assert len(records) == 5 and list(records) == scorer(ESSAYS[:5])
    assert thread_ids == {threading.get_ident()}
