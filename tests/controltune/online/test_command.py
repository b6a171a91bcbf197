import json

import numpy as np

from controltune import online
from controltune.commands import main


def cost(Q, R=None):
    return np.sum((np.array(Q) - np.diag([1, 2, 3])) ** 2)


def test_a_person_drives_it_from_the_command_line(tmp_path, capsys):
    weights, record = tmp_path / "weights.json", str(tmp_path / "tuning.json")
    weights.write_text(json.dumps({"Q": np.eye(3).tolist(), "R": [2.0], "P": "ignored"}))

    def command(*words):
        assert main(["online", record, *words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    shown = command("--start", str(weights), "--seed", "2")
    for _ in range(5):
        shown = command("--cost", str(cost(shown["next"]["Q"])))
    unbroken = online.minimise(cost, {"Q": np.eye(3), "R": [2.0]}, experiments=5, seed=2)
    assert shown == unbroken.to_dict()

    assert main(["online", record, "--start", str(weights)]) == 2
    assert "already exists" in capsys.readouterr().err
    assert command() == shown
