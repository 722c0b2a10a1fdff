from sparkgb.ml.params import generate


def test_the_keywords_getters_and_setters_follow_the_declarations():
    assert generate.TARGET.read_text() == generate.source(), "run `make params`"
