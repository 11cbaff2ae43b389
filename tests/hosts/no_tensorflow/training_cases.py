"""One process of a training job. It runs every case, and saves the ids that each was given.

A case is a function of a folder and a checkpoint's name. With no name it trains for three epochs
and saves every checkpoint, and with one it resumes. It returns the ids of each epoch's batches and
of each validation pass. test_frameworks.py starts this program and checks what it saves.
"""

import json
import os
import sys
import warnings
from functools import partial
from pathlib import Path

import accelerate
import lightning
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import tfrecord_io

DATASET, RESULTS = sys.argv[1], Path(sys.argv[2])
PROCESSES, RANK = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
EPOCHS, BATCH = 3, 64 // PROCESSES
STEPS = 57 if PROCESSES == 1 else 56
#: The steps before each checkpoint. "last step" is saved inside the loop, and "end" after it.
CHECKPOINTS = {"middle": STEPS + 20, "last step": STEPS, "end": STEPS}


def batches(split="train", **arguments):
    return tfrecord_io.batches(DATASET, split, features=["id"], batch_size=BATCH, **arguments)


def mixed():
    """Each label's batches in turn. Without one short batch, it has as many steps as the split."""
    halves = batches(labels="0"), batches(labels="1", drop_remainder=True)
    return tfrecord_io.mix(halves, [1, 1])


def validation():
    return batches("validation", num_hosts="auto")


def ids(batch):
    return batch[0]["id"].tolist()


def bare(data):
    return data


def loader(workers, kind=DataLoader, **arguments):
    return partial(kind, batch_size=None, num_workers=workers, **arguments)


def checkpoint_after(epoch, step):
    """The name of the checkpoint to save inside the loop after this step, if there is one."""
    return {CHECKPOINTS[name]: name for name in ("middle", "last step")}.get(epoch * STEPS + step)


def wait_for_all():
    if PROCESSES > 1:
        torch.distributed.barrier()


def own_loop(folder, resume, wrap=bare, make=batches, saves="train", sets_epoch=False):
    """`saves` is "train" for its own state, "steps" for that with a count, or "loader"."""
    data, epochs, checks = wrap(train := make()), [], []
    owner = data if saves == "loader" else train
    if RANK == 0 and PROCESSES > 1 and saves != "loader":
        next(iter(data))

    def save(name, steps):
        state = owner.state_dict(steps=steps) if saves == "steps" else owner.state_dict()
        if RANK == 0:
            torch.save(state, folder / name)

    if resume:
        owner.load_state_dict(torch.load(folder / resume, weights_only=saves != "loader"))
    for epoch in range(1 if resume else 0, EPOCHS):
        if sets_epoch:
            train.set_epoch(epoch)
        epochs.append([])
        for step, batch in enumerate(data, 1):
            epochs[-1].append(ids(batch))
            if not resume and (name := checkpoint_after(epoch, step)):
                save(name, step)
        if epoch == 0:
            save("end", STEPS)
        assert len(data) == STEPS
    checks.append([ids(batch) for batch in wrap(validation())])
    return epochs, checks


class Module(lightning.LightningModule):
    def __init__(self, on_epoch, estimates):
        super().__init__()
        self.layer, self.on_epoch, self.estimates = torch.nn.Linear(1, 1), on_epoch, estimates
        self.epochs, self.checks = {}, []

    def on_train_epoch_start(self):
        self.on_epoch(self.current_epoch)

    def training_step(self, batch, _):
        self.epochs.setdefault(self.current_epoch, []).append(ids(batch))
        return self.layer(batch[0]["id"].float()[:, None]).sum()

    def on_validation_start(self):
        self.checks.append([])

    def validation_step(self, batch, _):
        self.checks[-1].append(ids(batch))

    def configure_optimizers(self):
        assert not self.estimates or self.trainer.estimated_stepping_batches == EPOCHS * STEPS
        return torch.optim.SGD(self.parameters(), lr=0)


def under_lightning(folder, resume, wrap=bare, make=batches, sets_epoch=False, estimates=False):
    data = wrap(train := make())
    if RANK == 0:  # in the first case, this is before the job has started
        len(train), next(iter(train))
    module = Module(train.set_epoch if sets_epoch else bare, estimates)
    saving = partial(ModelCheckpoint, folder, save_top_k=-1, auto_insert_metric_name=False)
    callbacks = [saving("{step}", every_n_train_steps=n) for n in (STEPS, STEPS + 20)]
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=PROCESSES,
        max_epochs=EPOCHS,
        callbacks=[] if resume else [*callbacks, saving("end-{step}")],
        enable_checkpointing=not resume,
        num_sanity_val_steps=0,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    path = resume and folder / f"{'end-' * (resume == 'end')}{CHECKPOINTS[resume]}.ckpt"
    trainer.fit(module, data, wrap(validation()), ckpt_path=path)
    return list(module.epochs.values()), module.checks


def under_accelerate(
    folder, resume, wrap=bare, stateful=False, sets_epoch=False, dispatch=None, prepares=True
):
    settings = accelerate.DataLoaderConfiguration(
        dispatch_batches=dispatch, use_stateful_dataloader=stateful
    )
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=settings)
    prepare = accelerator.prepare if prepares else bare
    data, epochs = prepare(wrap(train := batches())), []
    if not stateful:
        accelerator.register_for_checkpointing(train if prepares else data)
    if resume:
        accelerator.load_state(folder / resume)
    for epoch in range(1 if resume else 0, EPOCHS):
        if sets_epoch:
            train.set_epoch(epoch)
        epochs.append([])
        for step, batch in enumerate(data, 1):
            epochs[-1].append(ids(batch))
            if not resume and (name := checkpoint_after(epoch, step)):
                accelerator.save_state(folder / name)
        if epoch == 0:
            accelerator.save_state(folder / "end")
    return epochs, [[ids(batch) for batch in prepare(wrap(validation()))]]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.given = torch.nn.Linear(1, 1), {True: [], False: []}

    def forward(self, id):
        self.given[self.training].append(id.tolist())
        return {"loss": self.layer(id.float()[:, None]).sum(), "logits": id}


def first_as_tensors(batches):
    return torch.utils.data.default_convert(batches[0])


def under_trainer(folder, resume, source="batches", workers=0, dispatch=None, size=1):
    class WithLoader(transformers.Trainer):
        def get_train_dataloader(self):
            return loader(workers)(self.train_dataset)

    class Saving(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_save = not resume and state.global_step in CHECKPOINTS.values()

    if source == "examples":
        data = [tfrecord_io.examples(DATASET, s, features="id") for s in ("train", "validation")]
        size, collator = BATCH, None
    else:
        data = batches(supervised=False), batches("validation", supervised=False, num_hosts="auto")
        collator = first_as_tensors
    settings = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=size,
        per_device_eval_batch_size=size,
        dataloader_drop_last=source == "examples" and PROCESSES > 1,
        dataloader_num_workers=workers,
        accelerator_config={"dispatch_batches": dispatch},
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
    )
    kind = WithLoader if source == "loader" else transformers.Trainer
    trainer = kind(model := Model(), settings, collator, *data, callbacks=[Saving()])
    trainer.train(resume and str(folder / f"checkpoint-{CHECKPOINTS[resume]}"))
    settings.dataloader_drop_last = False
    predicted = trainer.predict(data[1]).predictions[1].tolist()
    assert sorted(predicted) == list(range(3600, 4050))
    # Trainer fills the last step of `examples` with copies, and drops their predictions.
    checked = [predicted[RANK::PROCESSES]] if source == "examples" else model.given[False]
    given = model.given[True]
    ends = range(len(given), 0, -STEPS)[::-1]
    return [given[max(end - STEPS, 0) : end] for end in ends], [checked]


def state_without_steps(folder, resume):
    for _ in loader(2)(train := batches()):
        train.state_dict()


def late_set_epoch(folder, resume):
    has_begun = torch.multiprocessing.Event()
    iterator = iter(loader(2, collate_fn=lambda _: has_begun.set())(train := batches()))
    has_begun.wait()
    train.set_epoch(5)
    list(iterator)


stateful = partial(loader, kind=StatefulDataLoader)
CASES = {
    "lightning": under_lightning,
    "lightning, 0 workers": partial(under_lightning, wrap=loader(0), estimates=True),
    "lightning, 2 workers": partial(under_lightning, wrap=loader(2), sets_epoch=True),
    "lightning, persistent": partial(under_lightning, wrap=loader(2, persistent_workers=True)),
    "lightning, stateful": partial(under_lightning, wrap=stateful(2)),
    "plain loop": own_loop,
    "0 workers": partial(own_loop, wrap=loader(0), saves="steps"),
    "2 workers": partial(own_loop, wrap=loader(2), saves="steps"),
    "persistent": partial(own_loop, wrap=loader(2, persistent_workers=True), saves="steps"),
    "stateful, 0 workers": partial(own_loop, wrap=stateful(0), saves="loader"),
    "stateful, 2 workers": partial(own_loop, wrap=stateful(2), saves="loader"),
    "stateful, set_epoch": partial(own_loop, wrap=stateful(2), saves="loader", sets_epoch=True),
    "stateful, mix": partial(own_loop, wrap=stateful(2), saves="loader", make=mixed),
    "accelerate": under_accelerate,
    "accelerate, prepared": partial(under_accelerate, wrap=loader(0)),
    "accelerate, stateful": partial(under_accelerate, wrap=loader(2), stateful=True),
    "accelerate, set_epoch": partial(
        under_accelerate, wrap=loader(0), stateful=True, sets_epoch=True
    ),
    "accelerate, not dispatched": partial(under_accelerate, wrap=loader(0), dispatch=False),
    "accelerate, registered": partial(under_accelerate, wrap=stateful(2), prepares=False),
    "trainer, examples": partial(under_trainer, source="examples"),
    "trainer, dispatched": under_trainer,
    "trainer, 2 workers": partial(under_trainer, workers=2, dispatch=False),
    "trainer, own loader": partial(under_trainer, source="loader"),
    "trainer, batches of batches": partial(under_trainer, size=8),
    "workers, no steps": state_without_steps,
    "workers, late set_epoch": late_set_epoch,
}


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    runs, errors = {}, {}
    for number, (name, case) in enumerate(CASES.items()):
        (folder := RESULTS / str(number)).mkdir(exist_ok=True)
        try:
            for resume in (None, *CHECKPOINTS):
                found = dict(zip(("epochs", "validations"), case(folder, resume), strict=True))
                runs.setdefault(name, {})[resume or "unbroken"] = found
                wait_for_all()
        except ValueError as error:
            errors[name] = str(error)
    (RESULTS / f"{RANK}.json").write_text(json.dumps({"runs": runs, "errors": errors}))


if __name__ == "__main__":
    main()
