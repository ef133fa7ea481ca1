import random

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from topicstream.scorer.batching import group_by_token_budget
from topicstream.scorer.label_text import normalize_label_name
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.tokenization import MAX_CHARS, MAX_TOKENS, MAX_WINDOW_TOKENS, MAX_WINDOWS, WindowTokenizer


@pytest.fixture(scope="module")
def tokenizer(tiny_backbone):
    return WindowTokenizer(Checkpoint(str(tiny_backbone)).load_tokenizer())


@pytest.mark.parametrize("token_count", [1, MAX_WINDOW_TOKENS, MAX_WINDOW_TOKENS + 1, 500, MAX_TOKENS, MAX_TOKENS + 1])
def test_tokenize_texts_any_length_returns_equal_windows_up_to_limit(tokenizer, token_count):
    (text,) = tokenizer.tokenize_texts(["rain " * token_count])
    window_lengths = list(map(len, text.windows))
    assert sum(window_lengths) == min(token_count, MAX_TOKENS)
    assert len(window_lengths) <= MAX_WINDOWS
    assert max(window_lengths) <= MAX_WINDOW_TOKENS
    assert max(window_lengths) - min(window_lengths) <= 1
    assert text.get_flags() == (["truncated"] if token_count > MAX_TOKENS else [])


def test_tokenize_texts_word_beyond_character_limit_flags_truncated(tokenizer):
    assert tokenizer.tokenize_texts(["rain" + " " * MAX_CHARS + "sports"])[0].get_flags() == ["truncated"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("今天的足球比赛很精彩", True), ("Сегодня идёт дождь", True), ("\u200b", True), ("Café in 北京 is open", False)],
)
def test_tokenize_texts_mostly_unsupported_script_flags_unreadable(tokenizer, text, expected):
    assert tokenizer.tokenize_texts([text])[0].unreadable is expected


def test_tokenize_texts_byte_level_bpe_flags_only_untrained_script():
    rng = random.Random(0)
    words = ["".join(rng.choices("абвгдежзиклмнопрст", k=5)) for _ in range(2000)]
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(words, trainers.BpeTrainer(vocab_size=2000, initial_alphabet=alphabet))
    tokenized_texts = WindowTokenizer(backend).tokenize_texts(["Сегодня идёт дождь", "今天的足球比赛很精彩"])
    assert [text.unreadable for text in tokenized_texts] == [False, True]


def test_tokenize_texts_only_unknown_tokens_flags_unreadable(tokenizer):
    assert [text.unreadable for text in tokenizer.tokenize_texts(["😀 🎉 " * 500, "rain 😀"])] == [True, False]


@pytest.mark.parametrize("unknown_token", ["[UNK]", "<unk>"])
def test_tokenize_texts_unknown_token_with_id_zero_flags_unreadable(unknown_token):
    backend = Tokenizer(models.WordLevel({unknown_token: 0, "rain": 1}, unk_token=unknown_token))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenized_texts = WindowTokenizer(backend).tokenize_texts(["snow hail", "snow rain"])
    assert [text.unreadable for text in tokenized_texts] == [True, False]


def test_encode_texts_special_token_name_is_plain_text(tokenizer):
    assert tokenizer.tokenizer.token_to_id("[SEP]") not in tokenizer.encode_texts(["[SEP]"])[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("FINANCE", "finance"),
        ("personal_finance", "personal finance"),
        ("MeanOfTransportation", "mean of transportation"),
        ("USPolitics", "us politics"),
        ("Food & Drink", "food and drink"),
        ("Sci/Tech", "sci and tech"),
        ("YouTube", "youtube"),
        ("iPhone DVDs", "iphone dvds"),
        ("_", "_"),
    ],
)
def test_normalize_label_name_returns_lower_case_words(name, expected):
    assert normalize_label_name(name, is_word={"youtube"}.__contains__) == expected


def test_group_by_token_budget_random_lengths_partitions_within_budget():
    rng = random.Random(0)
    for _ in range(100):
        lengths = [rng.randint(1, 150) for _ in range(rng.randint(1, 60))]
        groups = list(group_by_token_budget(lengths, 128))
        assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
        assert all(len(group) == 1 or sum(lengths[index] for index in group) <= 128 for group in groups)
