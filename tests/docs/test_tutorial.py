import pandas as pd
import pytest

import tfrecord_io
from beam_jobs import demo
from tests import manual


@pytest.mark.slow
def test_the_tutorial_removes_the_leak_and_predicts_the_new_machines(shop):
    trained, _ = manual.follow("docs/tutorial.md")
    assert "repair" in (shop.folder / "profile.html").read_text()
    assert set(tfrecord_io.info("fleet").features) == {"x", "machine", "state"}
    assert trained["accuracy"] > 0.9

    predicted = pd.read_csv("predictions.csv")
    truth = pd.DataFrame(demo._fleet(range(3001, 3201), is_inspected=True))
    assert predicted.machine.tolist() == truth.machine.tolist()
    recalls = (predicted.state == truth.state).groupby(truth.state).mean()
    assert len(recalls) == 3 and recalls.min() > 0.7
