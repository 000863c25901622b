"""The learner against the algorithm as plainly as it can be written."""

import collections

from hypothesis import example, given, settings
from hypothesis import strategies as st

from t2t_lite.data_generators.subwords.learner import Learner
from t2t_lite.data_generators.subwords.segmentation import ESCAPE_CHARACTERS, escape

RESERVED = ["<pad>", "<EOS>", "ba", "abab"]
COUNTS = st.dictionaries(st.text("aaab_\n🦑", min_size=1, max_size=9), st.integers(1, 30))


def piece_starts(token, entries):
    start = 0
    while start < len(token):
        yield start
        start += max(len(entry) for entry in entries if token.startswith(entry, start))


def learn_plainly(token_counts, min_count, bound, rounds):
    alphabet = (set("".join([*token_counts, *RESERVED])) | ESCAPE_CHARACTERS) - {"\n"}
    entries = alphabet
    for _ in range(rounds):
        counts = collections.Counter()
        for token, count in ((escape(t, alphabet), n) for t, n in token_counts.items()):
            for start in piece_starts(token, entries):
                for end in range(start + 1, min(len(token) + 1, start + (bound or 999))):
                    counts[token[start:end]] += count
        kept = []
        for string in sorted(counts, key=len, reverse=True):
            if len(string) > 1 and counts[string] >= min_count:
                kept.append((counts[string], string))
                counts.subtract({string[:end]: counts[string] for end in range(1, len(string))})
        kept += [(counts[letter], letter) for letter in alphabet]
        entries = [f"{t}_" for t in RESERVED] + [s for _, s in sorted(kept, reverse=True)]
    return entries


@settings(max_examples=200)
@given(
    COUNTS,
    st.lists(st.integers(1, 60), min_size=1, max_size=3),
    st.none() | st.integers(1, 6),
    st.integers(1, 4),
)
@example({"aaba": 2, "bba": 3, "abab": 1}, [40, 4], None, 2)
def test_any_corpus_and_run_of_thresholds_gives_the_plain_result(counts, thresholds, bound, rounds):
    learner = Learner(counts, RESERVED, bound)
    for threshold in thresholds:
        assert learner.learn(threshold, rounds) == learn_plainly(counts, threshold, bound, rounds)
