import pytest

from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams


@pytest.fixture
def hparams():
    return HParams(hidden_size=8, dropout=0.1, pos="timing", tied=False, sizes=[1], name="a")


def test_parse_reads_each_value_as_the_type_of_its_default(hparams):
    hparams.parse("hidden_size=16, dropout=0,pos=none,tied=True,sizes=[2, 3],name=007,")
    expected = {"hidden_size": 16, "dropout": 0.0, "pos": "none", "tied": True, "sizes": [2, 3]}
    assert hparams.values() == {**expected, "name": "007"}
    assert isinstance(hparams.dropout, float)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("hiden_size=4", "Did you mean hidden_size"),
        ("hidden_size=1.5", "whole number"),
        ("hidden_size=0", "from 1 to"),
        ("hidden_size=9999999", "from 1 to"),
        ("dropout=1", "below 1"),
        ("dropout=nan", "a number"),
        ("pos=learnt", "one of timing, emb, none"),
        ("tied=maybe", "true or false"),
        ("hidden_size", "name=value"),
        ("dropout=0.1,dropout=0.2", "twice"),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(hparams, text, advice):
    before = hparams.values()
    with pytest.raises(UserError, match=advice):
        hparams.parse(f"name=b,{text}")
    assert hparams.values() == before


def test_a_misspelt_attribute_is_refused(hparams):
    with pytest.raises(UserError, match="hidden_size"):
        hparams.hiddensize = 3


def test_it_knows_which_names_were_read(hparams):
    assert hparams.hidden_size + hparams.get("dropout") == 8.1
    assert hparams._names_read() == {"hidden_size", "dropout"}
