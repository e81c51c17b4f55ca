"""A tiny random encoder, and generated essays whose labels it can learn."""

import csv
import random
from pathlib import Path

import torch
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer, SentencePieceBPETokenizer, processors
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM

WINDOW = 64
VIVID = ["glittering", "harbour", "whispered", "lantern", "crimson", "thunder", "meadow", "trembling"]
PLAIN = ["nice", "thing", "stuff", "good", "went", "got", "then", "big"]
RIGHT = ["because", "friend", "believe", "their", "until", "really"]
WRONG = ["becuase", "freind", "beleive", "thier", "untill", "realy"]
RUBRIC = """
traits:
  - {name: Total, min: 2, max: 10}
  - {name: Ideas, min: 1, max: 5}
  - {name: Grammar, min: 1, max: 5}
total: {trait: Total, weights: {Ideas: 1, Grammar: 1}}
"""


def generate_essay(ideas=3, grammar=3, sentences=6, seed=0):
    """Return an essay. `ideas` and `grammar`, from 1 to 5, set the fractions of vivid and correctly spelled words."""
    rng = random.Random(f"{ideas} {grammar} {seed}")

    def choose_word(label, high_label_words, low_label_words):
        return rng.choice(high_label_words if rng.random() < (label - 1) / 4 else low_label_words)

    def generate_sentence():
        pairs = (f"{choose_word(ideas, VIVID, PLAIN)} {choose_word(grammar, RIGHT, WRONG)}" for _ in range(4))
        return f"The {' '.join(pairs)}."

    return " ".join(generate_sentence() for _ in range(sentences))


def generate_labeled_rows(count, seed=0):
    rng = random.Random(seed)
    rows = []
    for index in range(count):
        ideas, grammar = rng.randint(1, 5), rng.randint(1, 5)
        text = generate_essay(ideas, grammar, rng.randint(4, 9), f"{seed} {index}")
        rows.append({"id": f"{index:03}", "essay": text, "Ideas": ideas, "Grammar": grammar})
    return rows


def generate_rows_with_unrelated_labels(count):
    """Return labeled rows in which each essay is replaced by one that was generated for other labels."""
    row_pairs = zip(generate_labeled_rows(count), generate_labeled_rows(count, seed=1), strict=True)
    return [row | {"essay": other_row["essay"]} for row, other_row in row_pairs]


def write_csv(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_encoder(directory, family="roberta"):
    """Write a tiny encoder of `family`, with the tokenizer type and file layout of its published models."""
    texts = [row["essay"] for row in generate_labeled_rows(50)]
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family != "roberta":
        special_tokens = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
    if family == "bert":
        tokenizer = BertWordPieceTokenizer()
    else:
        tokenizer = SentencePieceBPETokenizer(unk_token="[UNK]") if family == "deberta-v2" else ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(texts, vocab_size=420, special_tokens=special_tokens, show_progress=False)
    tokenizer.post_processor = processors.RobertaProcessing(
        (special_tokens[2], 2), (special_tokens[0], 0), add_prefix_space=False
    )
    config = AutoConfig.for_model(
        family,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=WINDOW + (4 if family == "roberta" else 2),
        type_vocab_size=1,
        pad_token_id=1,
        **({"relative_attention": True, "pos_att_type": ["p2c", "c2p"]} if "deberta" in family else {}),
        **(
            {"bos_token_id": 0, "eos_token_id": 2, "cls_token_id": 0, "sep_token_id": 2}
            if family == "modernbert"
            else {}
        ),
    )
    torch.manual_seed(0)
    (AutoModel if family == "roberta" else AutoModelForMaskedLM).from_config(config).save_pretrained(directory)
    tokenizer.save(str(directory / "tokenizer.json"))
    return directory


def load_paragraphs():
    """Return fluent paragraphs, each on a different subject."""
    return (Path(__file__).parent / "expository_paragraphs.txt").read_text("utf-8").splitlines()
