import numpy as np
import pytest

from controltune import preference
from controltune.commands import main


def test_thesis_utilities():
    step = preference.THESIS_STEP
    assert step.utility(np.ones(8)) == pytest.approx(-1, abs=3e-4)  # printed to four places
    assert step.utility(dict.fromkeys(step.feature_names, 0) | {"overshoot_2": 1}) == -0.4107
    assert preference.THESIS_IAE.utility([100, 2]) == pytest.approx(-(0.19 + 0.9318))


def test_bayes_command(tmp_path, capsys):
    first, second = np.random.default_rng(0).random((2, 25, 2))
    data = preference.simulate_rater(lambda x: x @ [2, -1], first, second, noise=0.5, seed=1)
    rows = ["A," + ",".join(map(str, row)) for row in np.hstack([data.preferred, data.other])]
    (path := tmp_path / "c.csv").write_text("\n".join(["choice,p_A,q_A,p_B,q_B", *rows]))
    assert main(["fit-preferences", str(path), "--bayes", "--more-is-better", "p"]) == 0
    assert "The sampler converged" in capsys.readouterr().out
