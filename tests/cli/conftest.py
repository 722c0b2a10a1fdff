import pytest

from sparkgb.cli import main


@pytest.fixture
def sparkgb(spark, tmp_path, capsys):
    """Run a command line, in which @name is a file of this test. Returns its output, or its error."""

    def run(line, *more, status=0):
        words = [word.replace("@", f"{tmp_path}/") for word in line.split()]
        found, printed = main([*words, *more]), capsys.readouterr()
        assert found == status, printed.err
        run.log = printed.err
        return printed.err.splitlines()[-1] if status else printed.out

    return run
