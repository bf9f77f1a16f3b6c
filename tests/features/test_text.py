import pytest
import textbook

from kerneltest.features.text import TextKernel, dot_products


def test_text_kernels_count_substrings_and_words():
    texts = [
        "the cat sat on the mat",
        "The  Cat ate",
        "ночь и кошка",
        "кошка the cat",
        "हिन्दी भाषा",
        "भाषा cat",
    ]
    plain = [" ".join(text.lower().split()) for text in texts]
    bags = {
        4: [[text[i : i + 4] for i in range(len(text) - 3)] for text in plain],
        0: [text.split() for text in plain],
    }
    for length, bag in bags.items():
        vectors = TextKernel(length).vectors(texts)
        assert dot_products(vectors, vectors) == pytest.approx(textbook.count_gram(bag))


def test_unspaced_scripts_share_characters_as_words():
    vectors = TextKernel(0).vectors(["我爱猫", "猫很好"])
    assert dot_products(vectors, vectors)[0, 1] == pytest.approx(1 / 3)


@pytest.mark.parametrize("length", [0, 4, 10])
def test_folded_texts_keep_their_dot_products(rng, length):
    texts = [" ".join(f"w{word}" for word in rng.zipf(power, 3000)) for power in (1.2, 1.2, 1.5)] + [""]
    exact, folded = (TextKernel(length, folded).vectors(texts) for folded in (False, True))
    assert dot_products(folded, folded) == pytest.approx(dot_products(exact, exact), abs=0.02)
