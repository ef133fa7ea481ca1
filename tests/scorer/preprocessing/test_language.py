import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.foreign_sentences import FOREIGN_SENTENCES
from topicstream.scorer.preprocessing import language
from topicstream.scorer.preprocessing.language import is_foreign_label, is_readable

ENGLISH = frozenset({"en"})
MULTILINGUAL = frozenset({"en", "zh", "ru", *FOREIGN_SENTENCES})
FOREIGN_TEXTS = [
    "Me han cobrado dos veces la misma factura.",
    "Mi paquete no ha llegado todavía.",
    "J'ai été débité deux fois pour la même facture.",
    "Mon colis n'est toujours pas arrivé.",
    "L'application plante dès que j'ouvre le panier.",
    "Die Rechnung wurde zweimal abgebucht.",
    "Mein Paket ist immer noch nicht angekommen.",
    "Die App stürzt beim Öffnen des Warenkorbs ab.",
    "MEIN PAKET IST IMMER NOCH NICHT ANGEKOMMEN",
    "今天天气很好",
    "Где моя посылка?",
    *(sentence for sentences in FOREIGN_SENTENCES.values() for sentence in sentences),
]


@pytest.mark.parametrize("text", FOREIGN_TEXTS)
def test_is_readable_foreign_text_depends_on_declared_languages(text):
    assert not is_readable(text, ENGLISH)
    assert is_readable(text, MULTILINGUAL)


@pytest.mark.parametrize(
    "text",
    [
        *["", "12345", "😀", "refund", "spaghetti dinner", "cancel order", "my café order never arrived"],
        "Michelin Defender2 225/65R17 102H",
        "Dolce & Gabbana La Rosa Eau de Parfum",
        "José Mourinho joins Fenerbahçe",
        "for (int i = 0; i < n; i++) { sum += values[i]; }",
    ],
)
def test_is_readable_english_names_and_code_returns_true(text):
    assert is_readable(text, ENGLISH)


def test_is_readable_english_text_for_german_model_returns_false():
    assert not is_readable("The invoice shows the wrong company address.", frozenset({"de"}))


def test_is_readable_codes_unknown_to_identifier_returns_true():
    assert is_readable("Mi paquete no ha llegado todavía.", frozenset({"xx"}))


def test_is_readable_ordinary_english_skips_identifier(monkeypatch):
    monkeypatch.setattr(language, "_load_identifier", lambda: pytest.fail("The identifier was loaded."))
    assert is_readable("The invoice shows the wrong company address.", ENGLISH)


def test_is_readable_concurrent_calls_match_serial_results():
    texts = [*FOREIGN_TEXTS, "cancel order", "spaghetti dinner"] * 5
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(lambda text: is_readable(text, ENGLISH), texts))
    assert results == [is_readable(text, ENGLISH) for text in texts]


@pytest.mark.parametrize("name", ["Rückerstattung", "Facturation", "Livraison", "Servicio técnico", "退款"])
def test_is_foreign_label_foreign_name_depends_on_declared_languages(name):
    assert is_foreign_label(name, ENGLISH)
    assert not is_foreign_label(name, MULTILINGUAL)


@pytest.mark.parametrize("name", ["", "Billing", "Delivery", "Login and passwords", "Software bugs", "RMA", "Tennis"])
def test_is_foreign_label_english_name_returns_false(name):
    assert not is_foreign_label(name, ENGLISH)


def test_is_readable_without_temporary_directory_loads_identifier(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    language._load_identifier.cache_clear()
    assert not is_readable("Mein Paket ist immer noch nicht angekommen.", frozenset({"en"}))
