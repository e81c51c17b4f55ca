"""The GPU's path, which is length-sorted half-precision batches, run on the CPU."""

import json
import multiprocessing
import os
import sys
import threading
from itertools import count, islice
from types import SimpleNamespace

import pytest
import tiny
import torch
from tqdm import TMonitor, tqdm
from transformers import AutoModel

import essay_tat
from batching_tat import BatchEncoder
from configuration_tat import Rubric, Trait
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.feedback_generation.errors.encoding import WordEncoder
from essay_tat.feedback_generation.errors.words import split_words
from essay_tat.selecting.features import iter_scored_features
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.pretrained_encoder import PretrainedEncoder
from essay_tat.training.recipes import Recipe
from pipeline_tat import EssayScoringPipeline
from processes_tat import CHUNK_SIZE, MIN_CHUNKS_FOR_WORKERS, map_in_processes

TEXTS = [tiny.generate_essay(sentences=sentence_count) for sentence_count in (1, 30, 5, 2, 44, 9, 3, 17, 4, 6)]
NONSENSE = "zq xv kj " * 20
MIXED_INPUTS = [*TEXTS[:3], "", None, 7, NONSENSE, "I want to kill myself.", *TEXTS[3:]]
requires_fork = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")


@pytest.fixture
def enable_batches(monkeypatch):
    """A function after which the CPU is treated as a GPU."""
    return lambda: monkeypatch.setattr("backends_tat.UNBATCHED_DEVICE_TYPES", ())


@pytest.fixture
def fp32_scorer(checkpoint):
    return essay_tat.load(checkpoint, "fp32", device="cpu")


def record_batch_shapes(encoder, max_batch_size=None):
    """Return a list of the (windows, tokens) of each batch that ran. One above `max_batch_size` runs out of memory."""
    shapes, forward = [], encoder.embeddings.forward

    def record_shape(input_ids, **other_inputs):
        if max_batch_size is not None and len(input_ids) > max_batch_size:
            raise torch.OutOfMemoryError
        shapes.append(tuple(input_ids.shape))
        return forward(input_ids=input_ids, **other_inputs)

    encoder.embeddings.forward = record_shape
    return shapes


def get_raw_scores(records):
    return [score["raw"] for record in records for score in record["scores"].values()]


def assert_records_close(actual, expected, tolerance=2e-4):
    """Compare nested records, with `tolerance` for floats."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_records_close(actual_item, expected_item, tolerance)
    else:
        assert actual == (pytest.approx(expected, abs=tolerance) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("method", [None, "evidence", "attention"])
def test_batched_records_equal_unbatched_ones(fp32_scorer, enable_batches, method):
    expected = fp32_scorer(MIXED_INPUTS, method=method)
    assert {"not_prose", "sensitive_content"} <= {flag for record in expected for flag in record["flags"]}
    enable_batches()
    for batch_size in (1, 3, None):
        assert_records_close(fp32_scorer(MIXED_INPUTS, method=method, batch_size=batch_size), expected)
    assert_records_close(fp32_scorer(TEXTS[1], method=method), expected[1])


@pytest.mark.parametrize(
    "settings",
    [{"pooling": "cls"}, {"pooling": "mean"}, {"head": "mlp", "truncate": True, "length_term": False}],
    ids=["cls", "mean", "mlp"],
)
def test_batched_forward_equals_unbatched_for_every_head(checkpoint, enable_batches, settings):
    loaded = Checkpoint.load(checkpoint, "fp32")
    loaded.model.config.update(settings | {"prose_gate": False})
    model = type(loaded.model)(loaded.model.config).eval()
    model.preprocessor.load_state_dict(loaded.model.preprocessor.state_dict())
    inputs = loaded.tokenizer([*TEXTS, ""], padding=True, return_tensors="pt")
    options = {"output_attentions": True, "output_trust": True, "output_unrelated": True}
    expected = model(**inputs, **options)
    enable_batches()
    assert model(**inputs).scores.requires_grad
    shapes = record_batch_shapes(model.roberta)
    with torch.no_grad():
        torch.testing.assert_close(dict(model(**inputs, **options)), dict(expected), equal_nan=True)
    assert shapes[0][0] > len(TEXTS)


@pytest.mark.parametrize("family", ["roberta", "bert", "deberta-v2", "modernbert"])
@torch.no_grad()
def test_padding_changes_no_state_in_any_encoder_family(tmp_path, family):
    encoder = AutoModel.from_pretrained(tiny.write_encoder(tmp_path, family))
    for weight in encoder.parameters():  # a new encoder's attention is uniform
        weight.add_(0.15 * torch.randn_like(weight))
    text = SimpleNamespace(windows=[{"input_ids": torch.randint(5, 50, (length,))} for length in (5, 19, 8)])
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.float16, 0.05)):
        (outputs,) = BatchEncoder(encoder, dtype).map_texts(lambda _, outputs: outputs, [text])
        for window, output in zip(text.windows, outputs, strict=True):
            expected = encoder(window["input_ids"][None]).last_hidden_state[0]
            torch.testing.assert_close(output.last_hidden_state, expected, atol=tolerance, rtol=0)


def test_batches_are_sorted_by_length_and_limited_by_batch_size(fp32_scorer, enable_batches):
    shapes = record_batch_shapes(fp32_scorer.model.roberta)
    fp32_scorer(TEXTS, batch_size=4)
    assert {window_count for window_count, _ in shapes} == {1}  # a CPU does not pad
    lengths = sorted((length for _, length in shapes), reverse=True)
    enable_batches()
    configured_scorer = EssayScoringPipeline(fp32_scorer.model, fp32_scorer.tokenizer, device="cpu", batch_size=3)
    shapes.clear()
    configured_scorer(TEXTS)
    assert max(window_count for window_count, _ in shapes) == 3
    shapes.clear()
    configured_scorer(TEXTS, batch_size=(batch_size := len(lengths) // 4 + 1))
    assert [length for _, length in shapes] == lengths[::batch_size]


@pytest.mark.parametrize("options", [{"batch_size": 0}, {"batch_size": "8"}, {"num_workers": -1}])
def test_invalid_count_raises(scorer, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be an integer"):
        scorer(TEXTS, **options)


def test_default_precision_is_fp16_and_close_to_fp32(checkpoint, fp32_scorer, enable_batches):
    expected = get_raw_scores(fp32_scorer(TEXTS))
    enable_batches()
    scorer = essay_tat.load(checkpoint, device="cpu")
    assert (scorer.model.compute_dtype, fp32_scorer.model.compute_dtype) == (torch.float16, torch.float32)
    raw_scores = get_raw_scores(scorer(TEXTS))
    assert raw_scores != expected
    assert raw_scores == pytest.approx(expected, abs=0.01)
    assert get_raw_scores(map(scorer, TEXTS)) == pytest.approx(raw_scores, abs=0.001)


@torch.no_grad()
def test_fp16_overflow_is_encoded_again_in_fp32(fp32_scorer, enable_batches):
    layer = fp32_scorer.model.roberta.encoder.layer[0]
    layer.intermediate.dense.bias[0], layer.output.dense.weight[:, 0] = 1e5, 0  # fp16 ends at 65,504
    expected = fp32_scorer(TEXTS)
    enable_batches()
    fp32_scorer.model.config.precision = "auto"
    assert_records_close(fp32_scorer(TEXTS), expected)


@torch.no_grad()
def test_non_finite_essay_gets_an_error_and_spares_its_batch(fp32_scorer, enable_batches):
    (token_id,) = fp32_scorer.tokenizer("#", add_special_tokens=False).input_ids[-1:]
    fp32_scorer.model.get_input_embeddings().weight[token_id] = torch.nan
    expected = fp32_scorer(TEXTS)
    enable_batches()
    failed_record, *records = fp32_scorer([f"{TEXTS[2]}#", *TEXTS])
    assert (failed_record["scores"], "no finite score" in failed_record["error"]) == (None, True)
    assert_records_close(records, expected)


@pytest.mark.parametrize("max_batch_size", [1, 5])
def test_running_out_of_memory_shrinks_the_batch(fp32_scorer, enable_batches, max_batch_size):
    expected = fp32_scorer(MIXED_INPUTS)
    enable_batches()
    shapes = record_batch_shapes(fp32_scorer.model.roberta, max_batch_size)
    assert_records_close(fp32_scorer(MIXED_INPUTS, batch_size=16), expected)
    assert max(window_count for window_count, _ in shapes) > max_batch_size / 2


def test_running_out_of_memory_at_one_window_is_a_clear_error(tat, checkpoint, marks_csv, enable_batches, monkeypatch):
    def fail_allocation(*_, **__):
        raise RuntimeError("MPS backend out of memory")

    enable_batches()
    monkeypatch.setattr("transformers.models.roberta.modeling_roberta.RobertaEmbeddings.forward", fail_allocation)
    result = tat("score", marks_csv, "--model", checkpoint)
    assert (result.status, "ran out of memory, even at one window" in result.err) == (2, True)


def test_stream_is_lazy_and_keeps_the_results_before_an_input_error(fp32_scorer, enable_batches):
    enable_batches()
    read_counts = count()
    records = fp32_scorer((TEXTS[0] for _ in read_counts), batch_size=2)
    assert len(list(islice(records, 20))) == 20
    assert next(read_counts) <= 20 + 3 * 8 + CHUNK_SIZE
    records = fp32_scorer((TEXTS[index] for index in count()), batch_size=2)
    assert len(list(islice(records, len(TEXTS)))) == len(TEXTS)
    with pytest.raises(IndexError):
        next(records)


@requires_fork
def test_worker_processes_give_the_same_records_and_then_exit(fp32_scorer, enable_batches):
    texts = [*[TEXTS[0]] * CHUNK_SIZE * MIN_CHUNKS_FOR_WORKERS, *MIXED_INPUTS, lambda: "not picklable"]
    enable_batches()
    expected = fp32_scorer(texts, batch_size=4, num_workers=0)
    other_children, random_state = set(multiprocessing.active_children()), torch.get_rng_state()
    records = fp32_scorer((text for text in texts), batch_size=4, num_workers=1)
    first_record = next(records)
    (worker,) = set(multiprocessing.active_children()) - other_children
    assert [first_record, *records] == expected
    assert not worker.is_alive()
    assert torch.equal(torch.get_rng_state(), random_state)


@requires_fork
def test_workers_return_tensors_and_raise_the_original_error():
    def divide_chunk(numbers):
        return [(os.getpid(), torch.tensor(1 / number)) for number in numbers]

    numbers = range(CHUNK_SIZE * MIN_CHUNKS_FOR_WORKERS, -1, -1)
    results = map_in_processes(divide_chunk, numbers, worker_count=1)
    process_ids, quotients = zip(*islice(results, len(numbers) - 1), strict=True)
    assert process_ids[0] == os.getpid() != process_ids[-1]
    assert torch.equal(torch.stack(quotients), torch.tensor([1 / number for number in numbers[:-1]]))
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert {result[0] for result in map_in_processes(divide_chunk, range(1, 129), worker_count=1)} == {os.getpid()}


@requires_fork
def test_default_forks_workers_only_without_other_threads():
    def has_workers(worker_count=None):
        inputs = range(CHUNK_SIZE * MIN_CHUNKS_FOR_WORKERS)
        return set(map_in_processes(lambda chunk: [os.getpid()] * len(chunk), inputs, worker_count)) != {os.getpid()}

    def send_results():
        torch.set_num_threads(2)
        TMonitor(tqdm, tqdm.monitor_interval)  # the thread that any progress bar starts
        results = [threading.active_count(), has_workers()]
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        sender.send([*results, has_workers(), has_workers(1)])

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=send_results)  # it has none of pytest's threads
    process.start()
    sender.close()
    assert receiver.recv() == [2, True, False, True]
    process.join()


def test_hook_can_introduce_gradients_into_a_frozen_model(fp32_scorer, enable_batches):
    model, scale = fp32_scorer.model.requires_grad_(False), torch.ones((), requires_grad=True)
    model.get_input_embeddings().register_forward_hook(lambda _, __, embeddings: scale * embeddings)
    inputs = fp32_scorer.tokenizer(TEXTS[:2], padding=True, return_tensors="pt")
    expected = torch.autograd.grad(model(**inputs).scores.sum(), scale)
    enable_batches()
    torch.testing.assert_close(torch.autograd.grad(model(**inputs).scores.sum(), scale), expected)


@pytest.mark.parametrize("command", ["score", "explain", "feedback"])
def test_commands_give_the_same_records_in_batches(tat, checkpoint, error_detector, enable_batches, tmp_path, command):
    rows = [{"id": f"s{index}", "essay": text} for index, text in enumerate(["", "I met my freind.", *TEXTS])]
    arguments = [command, tiny.write_csv(tmp_path / "in.csv", rows), "--model", checkpoint, "--precision", "fp32"]
    if command == "feedback":
        arguments += ["--previous", tiny.write_csv(tmp_path / "previous.csv", [rows[1] | {"id": "s4"}])]

    def run_command():
        return [json.loads(line) for line in tat(*arguments, "--device", "cpu", "--output", "-").out.splitlines()]

    expected = run_command()
    assert len(expected) == len(rows)
    enable_batches()
    assert_records_close(run_command(), expected)


def test_word_encoder_batches_across_texts(error_detector, enable_batches):
    encoder, texts = WordEncoder.load("fp32"), [split_words(text) for text in ["", *TEXTS]]
    expected = list(encoder.iter_word_states(texts))
    enable_batches()
    shapes = record_batch_shapes(encoder.model)
    torch.testing.assert_close(list(encoder.iter_word_states(texts)), expected)
    assert shapes[0][0] > len(TEXTS)


def test_feature_cache_batches_and_keeps_precisions_apart(encoder, enable_batches, monkeypatch, tmp_path):
    def compute_mean_states(precision):
        pretrained = PretrainedEncoder.from_recipe(Recipe(str(encoder)), Rubric((Trait("Ideas", 1, 5),)), precision)
        with FeatureCache(TEXTS, pretrained, torch.device("cpu"), tmp_path) as features:
            return features.get_mean_states(TEXTS)

    detector_calls, preprocessor_class = [], "preprocessing_tat.TokenPreprocessor"
    monkeypatch.setattr(
        f"{preprocessor_class}.find_unrelated_tokens", lambda _, ids: detector_calls.append(1) or ids < 0
    )
    expected = compute_mean_states("fp32")
    assert len(detector_calls) == len(TEXTS)
    enable_batches()
    assert torch.equal(compute_mean_states("fp32"), expected)  # from the cache
    torch.testing.assert_close(compute_mean_states("auto"), expected, atol=0.005, rtol=0)
    assert len(list(tmp_path.glob("*.npy"))) == 2 * len(TEXTS)


def test_batched_features_and_their_records_equal_unbatched_ones(fp32_scorer, enable_batches):
    _, expected_features = zip(*iter_scored_features(fp32_scorer, MIXED_INPUTS), strict=True)
    expected_records = fp32_scorer(MIXED_INPUTS)
    enable_batches()
    records, features = zip(*iter_scored_features(fp32_scorer, MIXED_INPUTS), strict=True)
    assert_records_close(list(records), expected_records)
    torch.testing.assert_close(features, expected_features, atol=1e-4, rtol=0)


def test_scored_features_give_the_head_its_inputs_on_one_device(fp32_scorer, monkeypatch):
    def report_devices(states, length_features, **_):
        raise NotImplementedError(f"{states.device}, {length_features.device}")  # meta tensors have no values to score

    model = fp32_scorer.model
    monkeypatch.setattr(model, "select_states_to_pool", lambda outputs: outputs[0].last_hidden_state.to("meta"))
    monkeypatch.setattr(model.head, "forward", report_devices)
    with pytest.raises(NotImplementedError, match="meta, meta"):
        next(iter_scored_features(fp32_scorer, TEXTS[:1]))
