"""Generates random texts and label names from the tiny models' vocabulary."""

WORDS = """the a and of in on is was to about topic rain weather sports finance business music politics science food
travel health bank banks rates stocks match team goal football election album song doctor planet recipe train fell
rose"""


def generate_text(rng, min_word_count, max_word_count):
    return " ".join(rng.choices(WORDS.split(), k=rng.randint(min_word_count, max_word_count)))


def generate_label_names(rng, count):
    return [f"{generate_text(rng, 1, 2)} {index}" for index in range(count)]
