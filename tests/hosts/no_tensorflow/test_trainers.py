"""Less common setups of Lightning and Accelerate on one process, against epochs taken by number."""

from functools import partial

import lightning
import pytest
import torch
from accelerate import Accelerator, skip_first_batches
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import tfrecord_io

pytestmark = pytest.mark.filterwarnings("ignore")
STEPS = 13


class Augmented(IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        yield from self.batches


class SizedAugmented(Augmented):
    def __len__(self):
        return len(self.batches)


class Module(lightning.LightningModule):
    def __init__(self, loaders):
        super().__init__()
        self.layer, self.given, self.train_dataloader = torch.nn.Linear(1, 1), [], loaders

    def training_step(self, batch, _):
        self.given.append((batch["short"] if isinstance(batch, dict) else batch)[0].tolist())
        return self.layer(torch.ones(1, 1)).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0)


WRAPPERS = {
    "bare": lambda train: train,
    "workers": partial(DataLoader, batch_size=None, num_workers=2),
    "stateful": partial(StatefulDataLoader, batch_size=None),
    "augmented": lambda train: DataLoader(SizedAugmented(train), batch_size=None),
}


@pytest.fixture
def batches(folder):
    return partial(tfrecord_io.batches, folder, features="id", batch_size=16)


def by_number(batches, epochs, steps=None):
    each = (batches(initial_epoch=epoch) for epoch in range(epochs))
    return [train[n][0].tolist() for train in each for n in range(steps or len(train))]


def fit(loaders, saving=None, checkpoint=None, **settings):
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
    trainer = lightning.Trainer(
        callbacks=saving, enable_checkpointing=bool(saving), **quiet, **settings
    )
    trainer.fit(module := Module(loaders), ckpt_path=checkpoint)
    return module.given


def saving(folder, **when):
    return ModelCheckpoint(folder, "{step}", save_top_k=-1, auto_insert_metric_name=False, **when)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"limit_train_batches": 1}, 1),
        ({"limit_train_batches": 5}, 5),
        ({"reload_dataloaders_every_n_epochs": 1}, STEPS),
    ],
)
def test_lightning_s_epochs_and_step_checkpoints(batches, tmp_path, wrapper, settings, steps):
    run = partial(fit, lambda: WRAPPERS[wrapper](batches()), max_epochs=3, **settings)
    wanted = by_number(batches, 3, steps)
    assert run(saving(tmp_path, every_n_train_steps=1)) == wanted
    for done in (steps, steps + 1):
        assert run(checkpoint=tmp_path / f"{done}.ckpt") == wanted[done:]


@pytest.mark.parametrize("wrapper", ["bare", "workers", "stateful"])
def test_lightning_goes_on_after_max_steps(batches, tmp_path, wrapper):
    run = partial(fit, lambda: WRAPPERS[wrapper](batches(repeat=True)))
    run(saving(tmp_path), max_steps=17)
    for done in (STEPS, 17):
        found = run(checkpoint=tmp_path / f"{done}.ckpt", max_steps=3 * STEPS)
        assert found == by_number(batches, 3)[done:]


def test_lightning_resumes_a_shorter_loader_that_it_cycles(batches, tmp_path):
    short, wrap = partial(batches, batch_size=64), partial(DataLoader, batch_size=None)
    run = partial(fit, lambda: {"long": wrap(batches()), "short": wrap(short())}, max_epochs=2)
    unbroken = run(saving(tmp_path, every_n_train_steps=18))
    assert unbroken[:STEPS] == by_number(short, 4)[:STEPS]
    assert run(checkpoint=tmp_path / "18.ckpt") == unbroken[18:]


def test_lightning_cannot_resume_within_a_dataset_of_unknown_length(batches, tmp_path):
    run = partial(fit, lambda: DataLoader(Augmented(batches()), batch_size=None), max_epochs=1)
    run(saving(tmp_path, every_n_train_steps=5))
    with pytest.raises(ValueError, match="give it a __len__"):
        run(checkpoint=tmp_path / "5.ckpt")


def test_a_registered_state_and_skip_first_batches_skip_once(batches):
    saved, resumed = batches(initial_epoch=1), batches()
    resumed.load_state_dict(saved.state_dict(steps=4))
    loader = Accelerator(cpu=True).prepare(DataLoader(resumed, batch_size=None))
    found = [x.tolist() for each in (skip_first_batches(loader, 4), loader) for x, _ in each]
    assert found == by_number(batches, 3)[STEPS + 4 :]
