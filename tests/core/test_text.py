"""Bytes become the text that was saved."""

import pytest

from rlexp.core.text import decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["", "a: 1\n", "a: € £\n", "a: “x” – …\n", "Société;1\xa0234,5\n" * 99])
def test_short_and_odd_text_is_not_taken_for_another_encoding(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_comment_in_an_unknown_encoding_leaves_the_rest_readable():
    assert decode("# 設定、\nsteps: 5\n".encode("shift_jis")).endswith("\nsteps: 5\n")
