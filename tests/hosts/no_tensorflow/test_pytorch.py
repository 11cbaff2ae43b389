"""PyTorch's and torchdata's loaders."""

from itertools import islice

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torchdata.stateful_dataloader import StatefulDataLoader

import tfrecord_io

ARGUMENTS = {"features": ["id", "tokens"], "batch_size": 8}
EPOCHS = 3


def ids(batches):
    return [x["id"].tolist() for x, _ in batches]


def train_one_rank(rank, folder, meeting):
    torch.distributed.init_process_group("gloo", f"file://{meeting}/ranks", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.EmbeddingBag(20, 2, padding_idx=0))
    optimizer = torch.optim.SGD(model.parameters(), lr=5)
    train = tfrecord_io.batches(folder, **ARGUMENTS)
    # Both ways in which a worker may start.
    loader = DataLoader(
        train,
        batch_size=None,
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context=["fork", "spawn"][rank],
    )
    epochs = []
    for epoch in range(EPOCHS):
        train.set_epoch(epoch)
        epochs.append([])
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x["tokens"]), y).backward()
            optimizer.step()
            epochs[-1].append(x["id"].tolist())
    torch.save((epochs, model.module.weight.detach()), meeting / f"{rank}.pt")
    with pytest.raises(ValueError, match="Give host_index too"):
        tfrecord_io.batches(folder, num_hosts=3)
    torch.distributed.destroy_process_group()
    assert train.epoch_start.epoch == EPOCHS - 1


def test_two_ranks_of_two_persistent_workers_train_on_the_steps_of_one_host(
    folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_one_rank, (folder, tmp_path), nprocs=2)
    (first, weights), (second, same) = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    alone = tfrecord_io.batches(folder, drop_remainder=True, **ARGUMENTS | {"batch_size": 16})
    for epoch in range(EPOCHS):
        assert [a + b for a, b in zip(first[epoch], second[epoch], strict=True)] == ids(alone)
    assert first[0] != first[1] and torch.equal(weights, same)
    assert weights[[*range(1, 10), *range(11, 20)]].argmax(1).tolist() == [0] * 9 + [1] * 9


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_loader_resumes_within_an_epoch(folder, workers):
    def start():
        train = tfrecord_io.batches(folder, **ARGUMENTS)
        return train, StatefulDataLoader(train, batch_size=None, num_workers=workers)

    unbroken = tfrecord_io.batches(folder, initial_epoch=1, **ARGUMENTS)
    train, loader = start()
    train.set_epoch(1)
    before = ids(islice(loader, 5))
    state = loader.state_dict()
    train, loader = start()
    loader.load_state_dict(state)
    train.set_epoch(1)
    assert before + ids(loader) == ids(unbroken)
    train.set_epoch(2)
    assert ids(loader) == ids(unbroken)


@pytest.mark.parametrize("is_persistent", [False, True])
def test_each_iteration_of_workers_is_an_epoch_also_when_broken_off(folder, is_persistent):
    train, plain = (tfrecord_io.batches(folder, **ARGUMENTS) for _ in range(2))
    loader = DataLoader(train, batch_size=None, num_workers=3, persistent_workers=is_persistent)
    for steps in (1, 1, 3, None):
        assert ids(islice(loader, steps)) == ids(plain)[:steps]


def test_an_endless_run_of_workers_resumes_from_its_count_of_steps(folder):
    train, resumed = (tfrecord_io.batches(folder, repeat=True, **ARGUMENTS) for _ in range(2))
    given = ids(islice(DataLoader(train, batch_size=None, num_workers=2), 40))
    resumed.load_state_dict(train.state_dict(steps=30))
    assert ids(islice(resumed, 10)) == given[30:]


def test_a_program_that_divides_batches_among_workers_loses_none(folder):
    class ByHost(IterableDataset):
        def __iter__(self):
            hosts = {"num_hosts": 2, "host_index": get_worker_info().id}
            return iter(tfrecord_io.batches(folder, shuffle=False, **hosts, **ARGUMENTS))

    class Sliced(IterableDataset):
        def __iter__(self):
            return islice(tfrecord_io.batches(folder), get_worker_info().id, None, 2)

    found = ids(DataLoader(ByHost(), batch_size=None, num_workers=2))
    assert sorted(number for batch in found for number in batch) == list(range(203))
    with pytest.raises(ValueError, match="Remove that code's division"):
        list(DataLoader(Sliced(), batch_size=None, num_workers=2))


def test_examples_is_a_dataset_for_a_sampler(folder, rows):
    loader = DataLoader(
        tfrecord_io.examples(folder), batch_size=16, shuffle=True, num_workers=2, collate_fn=list
    )
    found = [{name: v.tolist() for name, v in row.items()} for batch in loader for row in batch]
    assert sorted(found, key=lambda row: row["id"]) == rows
