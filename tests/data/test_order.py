from textbook import autoregressive

from kerneltest.data.order import looks_serial


def test_shuffled_rows_do_not_look_like_a_series(rng):
    columns = [rng.standard_normal((200, 300)), rng.random((200, 300)) < 0.02, rng.poisson(1, (200, 300))]
    assert sum(looks_serial(column[:, None] * 1.0) for kind in columns for column in kind) <= 1
    assert looks_serial(autoregressive(rng, 100)[:, None])
