"""Protected spans come out as they went in, whatever the model does."""

import collections
import random
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t_lite.errors import UserError
from tests.inference.fakes import backwards, rewriting, seen


def decode(model, line, **settings):
    [[output]] = model.search([line], protect="on", **settings)
    return output


@pytest.mark.parametrize(
    "span",
    [
        *["%s", "%-10.3lld", "%'d", "%2$s", "%.*f", "%(first_name)s", "%@", "%1", "%count%"],
        *["{}", "{0}", "{name!r:>10}", "{node.label}", "{n, number, integer}", "{{ a.b | c }}"],
        *["${name}", "%{name}", "$HOME", "$t(key)", "{% url 'a' %}", "%d:%02d", "%d%%"],
        *["https://a.org/b_(c)?d=e&f=g", "www.a.org", "ana.b+c@a.org", "<https://a.org>"],
        *["`a b`", "``a ` b``", "<code>a b</code>", '<img src="a.png">', "<icon name='a'/>"],
        *["<b>%s</b>", "&product;"],
    ],
)
def test_the_model_reads_a_sentinel_in_the_place_of_a_span(span):
    model = rewriting(str.upper)
    output = decode(model, f"see {span}, or not.")
    assert seen(model) == ["see X1, or not."]
    assert (output.text, output.flags) == (f"SEE {span}, OR NOT.", [])


@pytest.mark.parametrize(
    "line",
    ["use <filter> or <date time>", "100% sure, 5 % off", "a < b > c & d", "`this' and `that'"],
)
def test_what_only_looks_like_a_span_is_translated(line):
    assert decode(rewriting(str.upper), line).text == line.upper()


def test_a_placeholder_inside_a_word_in_brackets_is_kept():
    assert decode(rewriting(str.upper), "use <name of %s>").text == "USE <NAME OF %s>"


def test_a_line_with_its_own_x1_gets_other_sentinels():
    model = rewriting(str.upper)
    assert decode(model, "the x1 has {n} keys").text == "THE X1 HAS {n} KEYS"
    assert seen(model) == ["the x1 has Y1 keys"]


@pytest.mark.parametrize(
    ("written", "repaired"),
    [
        ("Segment X1 Segment X1.", "Segment %d Segment."),
        ("Defektes Segment.", "Defektes Segment %d."),
        ("Defektes X7 Segment %s X1.", "Defektes Segment %d."),
        ("Defektes <b>Segment</b> X1.", "Defektes Segment %d."),
        ("", "Corrupt segment %d."),
    ],
)
def test_what_the_model_loses_doubles_or_makes_up_is_repaired_and_flagged(written, repaired):
    output = decode(rewriting(lambda _: written), "Corrupt segment %d.")
    assert output.text == repaired
    assert "repaired" in output.flags
    assert "number_changed" not in output.flags


def test_a_beam_without_a_fault_is_preferred_to_a_repair():
    output = decode(rewriting(lambda _: ["Segment.", "Segment X1."]), "Corrupt segment %d.")
    assert (output.text, output.flags) == ("Segment %d.", [])


def test_a_beam_without_a_loop_is_preferred():
    model = rewriting(lambda _: ["ein Hund ein Hund ein Hund", "ein kleiner Hund"])
    assert decode(model, "a little dog").text == "ein kleiner Hund"


def test_named_placeholders_may_change_places_and_positional_ones_may_not():
    assert decode(backwards(), "{a} sees {b}").text == "{b} sieht {a}"
    output = decode(backwards(), "%s sees %d")
    assert (output.text, output.flags) == ("%s sieht %d", ["repaired"])


def test_tags_that_hold_positional_placeholders_keep_their_order():
    output = decode(backwards(), '<a href="%s">dog</a> sees %s')
    assert (output.text, output.flags) == ('<a href="%s">Hund</a> %s sieht', ["repaired"])


def test_tags_follow_their_words_and_stay_nested():
    model = backwards()
    output = decode(model, 'the <a href="x">big <b>red</b> dog</a> sees <i>one house</i>')
    assert seen(model) == ["the big red dog sees one house"]
    assert output.text == '<i>Haus eine</i> sieht <a href="x">Hund <b>rot</b> groß</a> das'


def test_without_attention_tags_follow_like_spellings():
    model = rewriting(lambda _: "Bitte auf Setup klicken, danach warten.")
    line = "Please click <b>Setup</b> and then wait."
    assert decode(model, line).text == "Bitte auf <b>Setup</b> klicken, danach warten."


def test_an_output_too_short_for_its_tags_is_decoded_in_parts():
    output = decode(rewriting(lambda text: text.split()[0].upper()), "<b>a b</b> <i>c d</i>")
    assert (output.text, output.flags[0]) == ("<b>A</b> <i>C</i>", "repaired")


def test_the_branches_of_an_icu_message_are_translated():
    line = "{n, plural, =0 {no file} other {{g, select, a {# files of hers} other {# files}}}}"
    expected = "{n, plural, =0 {NO FILE} other {{g, select, a {# FILES OF HERS} other {# FILES}}}}"
    assert decode(rewriting(str.upper), line).text == expected


@pytest.mark.parametrize(
    ("line", "read"),
    [
        ("  save it\n", ["save it"]),
        ("a long line that\nwraps here", ["a long line that wraps here"]),
        ("It failed.\nTry again.\n\nor not", ["It failed.", "Try again.", "or not"]),
        ("Name: ana\nSize: big", ["Name: ana", "Size: big"]),
        ("- who?\n- me", ["who?", "me"]),
        ("key:\t\tvalue | other", ["key:", "value", "other"]),
        ("<P>One ends.  <B>Two ends.</B></P>", ["One ends.", "Two ends."]),
        ("one<BR>two", ["one", "two"]),
        ("12 : 34", []),
    ],
)
def test_layout_is_copied_and_the_model_reads_sentences(line, read):
    model = rewriting(str.upper)
    assert decode(model, line).text == line.upper()
    assert seen(model) == read


def test_entities_are_read_as_their_characters():
    model = rewriting(lambda text: text.replace("and", "und").replace('"', "„", 1))
    line = "caf&eacute; &amp; &quot;bar&quot; and 10&nbsp;km"
    assert decode(model, line).text == line.replace("and", "und")
    assert seen(model) == ['café & "bar" and 10 km']


@pytest.mark.parametrize(
    ("line", "expected"),
    [("%d of it", "%d & 5 %% {"), ("{n} of it", "{n} & 5 % ("), ("<x/> it", "<x/> &amp; 5 % {")],
)
def test_the_model_cannot_write_bare_syntax(line, expected):
    assert decode(rewriting(lambda _: "X1 & 5 % {"), line).text == expected


def test_patterns_add_to_the_built_in_spans_or_stand_alone():
    line, patterns = "get [[the %s]] as {name}", [r"\[\[.*?\]\]"]
    model = rewriting(str.upper)
    assert model.decode([line], protect_patterns=patterns) == ["GET [[the %s]] AS {name}"]
    alone = model.decode([line], protect_patterns=patterns, protect="off")
    assert alone == ["GET [[the %s]] AS {NAME}"]
    assert model.decode([line, ""]) == [line.upper(), ""]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"protect_patterns": ["(a"]}, "no regular expression"),
        ({"protect": "yes"}, "on"),
        ({"protect": True}, '"on" or "off"'),
        ({"protect": "on", "prefixes": ["a"]}, "prefix"),
    ],
)
def test_mistaken_settings_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        rewriting(str).decode(["a"], **settings)


def test_each_of_the_n_best_is_repaired():
    model = rewriting(lambda _: ["X1 Dateien", "Dateien", "X1 X1 Daten"])
    [outputs] = model.search(["%d files"], protect="on", n_best=3)
    assert [x.text for x in outputs] == ["%d Dateien", "%d Dateien", "%d Daten"]


ATOMS = ["%s", "%d", "{n}", "%(a)s", "&lt;", "&nbsp;", "<br/>", "<x/>", "`a`", "http://a.org/"]
WORDS = st.sampled_from([*ATOMS, "dog", "The", "sees", "it.", "犬", "5", ",", "\n"])
LINES = st.recursive(
    st.lists(WORDS, max_size=5).map(" ".join),
    lambda inner: (
        st.lists(inner, max_size=3).map(" ".join)
        | st.builds("<{0}>{1}</{0}>".format, st.sampled_from("abp"), inner)
    ),
    max_leaves=6,
)


@given(LINES, st.integers(0, 99))
def test_a_model_that_garbles_everything_loses_no_span(line, seed):
    def garble(text):
        rng = random.Random(f"{seed}{text}")
        words = [*text.split(), "X2", "%s", "</b>", "猫", "Hund", "&"]
        return rng.choice(["", " "]).join(rng.choices(words, k=rng.randrange(8)))

    [output] = rewriting(garble).decode([f"{line} end"], protect="on")
    spans = re.compile("|".join([*map(re.escape, ATOMS), "\n", "</?[abp]>"]))
    counts = [collections.Counter(spans.findall(x)) for x in (line, output)]
    assert counts[1]["&lt;"] >= counts[0]["&lt;"]  # A bare `<` becomes one more.
    assert counts[0] | collections.Counter({"&lt;": 99}) == counts[1] | collections.Counter(
        {"&lt;": 99}
    )
    assert re.findall("%[sd]", output) == re.findall("%[sd]", line)
    if "<" in line:
        trees = (
            ElementTree.fromstring(f"<r>{x}</r>".replace("&nbsp;", "")) for x in (line, output)
        )
        nesting = [sorted((x.tag, y.tag) for x in tree.iter() for y in x) for tree in trees]
        assert nesting[0] == nesting[1]
