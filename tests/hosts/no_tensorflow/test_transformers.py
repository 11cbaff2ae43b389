"""`for_transformers` and its pages of the manual, against real tokenizers and models."""

import csv
import json
import pickle
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import manual
import numpy as np
import pytest
import torch
import transformers
from transformers import AutoConfig, AutoTokenizer, Trainer, TrainingArguments
from transformers_datasets import (
    BERT,
    CHAT,
    CHATS,
    FEW,
    FIRSTS,
    GPT2,
    GUIDE,
    REFERENCE,
    ROBERTA,
    SECONDS,
    T5,
    build_all,
    tags_of,
)

import tfrecord_io


@pytest.fixture(scope="module", autouse=True)
def built(tmp_path_factory):
    """Builds the datasets, and works in their folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("transformers"))
        build_all(folder)
        yield


def tiny(kind, name, **settings):
    """A model of this architecture and vocabulary, with few weights, all random."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.from_pretrained(name, **settings)
    sizes |= {"intermediate_size": 16, "num_key_value_heads": 2, "head_dim": 8, "d_ff": 16}
    sizes |= {"num_decoder_layers": 1, "initializer_range": 0.3}
    config.update({key: size for key, size in sizes.items() if hasattr(config, key)})
    torch.manual_seed(0)
    return getattr(transformers, f"AutoModelFor{kind}").from_config(config, dtype="float32").eval()


def short_run(folder="run", **more):
    quiet = {"save_strategy": "no", "disable_tqdm": True, "dataloader_pin_memory": False}
    return TrainingArguments(folder, max_steps=2, use_cpu=True, **quiet, **more)


def all_examples(path, length=None):
    splits = tfrecord_io.info(path).splits
    found = (tfrecord_io.examples(path, split).for_transformers(length) for split in splits)
    return [{key: value.tolist() for key, value in each.items()} for some in found for each in some]


def in_any_order(examples):
    return sorted(sorted(each.items()) for each in examples)


def by_example(encoding):
    return [dict(zip(encoding, row, strict=True)) for row in zip(*encoding.values(), strict=True)]


def counted(labels):
    return int((labels != -100).sum())


def summed_loss(model, batches):
    """The loss of a causal model over all tokens that count, and their number."""
    counts = [counted(batch["labels"][:, 1:]) for batch in batches]
    with torch.no_grad():
        losses = [model(**batch).loss.item() for batch in batches]
    return np.dot(losses, counts), sum(counts)


def alone(example):
    return {key: torch.tensor([value]) for key, value in example.items()}


def unpacked(batch):
    """The ids and labels of each example in a packed batch. Padding looks like single tokens."""
    starts = np.flatnonzero(batch["position_ids"] == 0)[1:]
    parts = {key: np.split(batch[key].numpy().ravel(), starts) for key in ("input_ids", "labels")}
    found = [{key: ids.tolist() for key, ids in each.items()} for each in by_example(parts)]
    return [each for each in found if len(each["labels"]) > 1]


@pytest.mark.parametrize("length", [None, 24, 7])
@pytest.mark.parametrize(("path", "name"), [("nli", BERT), ("roberta", ROBERTA)])
def test_pairs_are_those_of_auto_tokenizer(path, name, length):
    with open("SICK_train.txt", newline="") as file:
        _, firsts, seconds, _, labels = zip(
            *list(csv.reader(file, delimiter="\t"))[1:], strict=True
        )
    tokenizer, classes = AutoTokenizer.from_pretrained(name), tfrecord_io.info(path).classes
    # The build drops the spaces around a cell, which 47 rows of SICK have.
    firsts, seconds = (list(map(str.strip, texts)) for texts in (firsts, seconds))
    wanted = tokenizer(firsts, seconds, truncation=bool(length), max_length=length)
    wanted["labels"] = list(map(classes.index, labels))
    assert in_any_order(all_examples(path, length)) == in_any_order(by_example(wanted))

    examples = tfrecord_io.examples(path).for_transformers(length)
    batch = tfrecord_io.batches(path, shuffle=False, max_length=length).for_transformers()[0]
    padded = tokenizer.pad([examples[n] for n in range(32)], return_tensors="pt")
    torch.testing.assert_close(dict(batch), dict(padded))


@pytest.mark.parametrize("length", [None, 9])
def test_single_texts_are_those_of_auto_tokenizer(length):
    cut = {"truncation": bool(length), "max_length": length, "return_token_type_ids": False}
    wanted = AutoTokenizer.from_pretrained(GPT2)(FEW, **cut)
    wanted["labels"] = wanted["input_ids"]
    assert in_any_order(all_examples("plain", length)) == in_any_order(by_example(wanted))

    tokenizer = AutoTokenizer.from_pretrained(BERT)
    wanted = tokenizer(FEW, **cut)
    wanted["labels"] = list(map(len, FEW))
    assert in_any_order(all_examples("scores", length)) == in_any_order(by_example(wanted))

    wanted = tokenizer(list(map(str.split, FEW)), is_split_into_words=True, **cut)
    classes, wanted["labels"] = tfrecord_io.info("tagged").classes, []
    for number, text in enumerate(FEW):
        tags, words = list(map(classes.index, tags_of(text))), wanted.word_ids(number)
        pairs = zip(words, [None, *words], strict=False)
        wanted["labels"].append([-100 if w in (None, last) else tags[w] for w, last in pairs])
    assert in_any_order(all_examples("tagged", length)) == in_any_order(by_example(wanted))

    sides = (Path(name).read_text().splitlines() for name in ("train.en", "train.de"))
    wanted = AutoTokenizer.from_pretrained(T5)(next(sides), text_target=next(sides), **cut)
    assert in_any_order(all_examples("aligned", length)) == in_any_order(by_example(wanted))


@pytest.fixture
def short_classifiers(monkeypatch):
    """Gives the manual's snippets a tiny classifier, and a Trainer that stops after two steps."""
    small = partial(tiny, "SequenceClassification")
    monkeypatch.setattr(transformers.AutoModelForSequenceClassification, "from_pretrained", small)
    monkeypatch.setattr("transformers.TrainingArguments", short_run)


def test_the_reference_shows_the_keys_of_a_pair():
    (variables,) = manual.follow(REFERENCE, only="print(list(train[0]))")
    assert set(variables["train"][0]["token_type_ids"]) == {0, 1}


@pytest.mark.parametrize(("path", "types"), [("bert/", [True, False]), ("pairs/", [True, True])])
def test_the_recipe_for_trainer_runs(path, types, short_classifiers, monkeypatch):
    examples = tfrecord_io.examples
    monkeypatch.setattr(tfrecord_io, "examples", lambda _, split: examples(path, split))
    (variables,) = manual.follow(GUIDE, only="trainer.evaluate")
    assert variables["trainer"].state.global_step == 2
    assert np.isfinite(variables["metrics"]["eval_loss"])
    models = variables["model"], tiny("SequenceClassification", BERT, num_labels=3)
    after, before = (each.bert.embeddings.token_type_embeddings.weight for each in models)
    assert after.ne(before).any(dim=1).tolist() == types  # the token types that were trained


def test_the_recipe_for_weights_weighs_each_example_s_loss(short_classifiers):
    (variables,) = manual.follow(REFERENCE, only="WeightedTrainer")
    trainer, train = variables["trainer"], variables["train"]
    loss = trainer.evaluate(torch.utils.data.Subset(train, range(8)))["eval_loss"]
    singles = [{key: value.tolist() for key, value in train[n].items()} for n in range(8)]
    weights = [each.pop("sample_weight") for each in singles]
    with torch.no_grad():
        losses = [trainer.model(**alone(each)).loss.item() for each in singles]
    assert weights == [tfrecord_io.examples("weighted")[n]["relatedness_score"] for n in range(8)]
    assert len(set(weights)) > 1 and loss == pytest.approx(np.dot(losses, weights) / 8, rel=1e-4)


def test_each_packed_token_has_its_example_s_weight_and_filler_has_none():
    arguments = {"features": ["a", "score"], "pack": 200, "batch_size": 50, "pad_last_batch": True}
    (batch,) = tfrecord_io.batches("heavy", **arguments).for_transformers()
    tokens = AutoTokenizer.from_pretrained(GPT2)(FEW)["input_ids"]
    wanted = [(n, len(text)) for text, ids in zip(FEW, tokens, strict=True) for n in ids]
    counts = batch["sample_weight"] > 0
    found = (batch[key][counts].tolist() for key in ("input_ids", "sample_weight"))
    assert sorted(zip(*found, strict=True)) == sorted(wanted)


@pytest.mark.parametrize("has_tokenizer", [False, True])
@pytest.mark.parametrize(
    ("path", "kind", "name", "settings"),
    [
        ("nli", "SequenceClassification", "distilbert/distilbert-base-uncased", {"num_labels": 3}),
        ("roberta", "SequenceClassification", ROBERTA, {"num_labels": 3}),
        ("gpt2", "SequenceClassification", GPT2, {"num_labels": 2, "pad_token_id": 50256}),
        ("scores", "SequenceClassification", BERT, {"num_labels": 1}),
        ("topics", "SequenceClassification", BERT, {"num_labels": 2}),
        ("tagged", "TokenClassification", BERT, {"num_labels": 2}),
        ("sft", "CausalLM", GPT2, {}),
        ("translation", "Seq2SeqLM", T5, {}),
    ],
)
def test_trainer_needs_no_collator(path, kind, name, settings, has_tokenizer):
    """Its loss for a padded batch is that of the examples one by one."""
    model, examples = tiny(kind, name, **settings), tfrecord_io.examples(path).for_transformers(20)
    tokenizer = AutoTokenizer.from_pretrained(name) if has_tokenizer else None
    if tokenizer and not tokenizer.pad_token:
        tokenizer.pad_token = tokenizer.eos_token
    order = "group_by_length" if has_tokenizer else "random"
    arguments = short_run(train_sampling_strategy=order, prediction_loss_only=True)
    trainer = Trainer(model, arguments, train_dataset=examples, processing_class=tokenizer)
    assert trainer.train().global_step == 2
    shortest = np.argmin([len(each["input_ids"]) for each in examples])
    some = torch.utils.data.Subset(examples, [shortest, *range(7)])
    loss = trainer.evaluate(some)["eval_loss"]
    singles = [alone({key: value.tolist() for key, value in some[n].items()}) for n in range(8)]
    with torch.no_grad():
        losses = [model(**each).loss.item() for each in singles]
    weights = [counted(each["labels"]) for each in singles]
    assert loss == pytest.approx(np.average(losses, weights=weights), rel=1e-4)


def test_trainer_scores_files_that_have_no_labels_in_their_order():
    model = tiny("SequenceClassification", BERT, num_labels=3)
    (split,) = tfrecord_io.info("scored").splits
    examples = tfrecord_io.examples("scored", split).for_transformers()
    found = Trainer(model, short_run()).predict(examples).predictions
    given = AutoTokenizer.from_pretrained(BERT)(FIRSTS[:20], SECONDS[:20], padding=True)
    with torch.no_grad():
        wanted = model(**given.convert_to_tensors("pt")).logits
    np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert tfrecord_io.batches("scored").for_transformers()[0].keys() == given.keys()


def test_packed_rows_have_labels_only_for_answers_and_their_end_tokens():
    tokenizer, wanted = AutoTokenizer.from_pretrained(GPT2), []
    for row in map(json.loads, Path("answers.jsonl").read_text().splitlines()):
        prompt, answer = tokenizer([row["prompt"], row["target"]])["input_ids"]
        answer.append(tokenizer.eos_token_id)
        wanted.append({"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer})
    splits = tfrecord_io.info("sft").splits
    packed = (tfrecord_io.batches("sft", split, pack=4096).for_transformers() for split in splits)
    found = [each for batches in packed for batch in batches for each in unpacked(batch)]
    assert in_any_order(found) == in_any_order(wanted)


def run_recipe(words, **smaller):
    """Runs a training loop of the guide for two steps, with these arguments for `batches`."""
    batches = tfrecord_io.batches

    def two_batches(*arguments, **options):
        assert options.keys() <= smaller.keys()
        given = batches(*arguments, **smaller).for_transformers()
        return SimpleNamespace(for_transformers=lambda: islice(given, 2))

    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfrecord_io, "batches", two_batches)
        (variables,) = manual.follow(GUIDE, only=words)
    return variables["model"].eval(), variables["batch"]


def test_distilgpt2_trains_packed_with_the_loss_of_the_examples_one_by_one():
    model, batch = run_recipe('batches("sft/"', pack=160, max_length=64, batch_size=1)
    singles = list(map(alone, unpacked(batch)))
    assert len(singles) > 1
    loss, tokens = summed_loss(model, [batch])
    assert (loss, tokens) == pytest.approx(summed_loss(model, singles), rel=1e-5)
    untrained = transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    assert loss < summed_loss(untrained, [batch])[0]


def test_trainer_takes_packed_batches(monkeypatch):
    given, model = [], tiny("CausalLM", GPT2)
    model.register_forward_pre_hook(lambda _, __, inputs: given.append(inputs), with_kwargs=True)
    batches = partial(tfrecord_io.batches, pack=160, batch_size=1)
    monkeypatch.setattr(tfrecord_io, "batches", lambda path, pack, batch_size: batches(path))
    monkeypatch.setattr("transformers.TrainingArguments", short_run)
    (variables,) = manual.follow(REFERENCE, only="itemgetter", variables={"model": model})
    variables["packed"].set_epoch(0)
    for inputs, batch in zip(given, islice(variables["packed"], 2), strict=True):
        torch.testing.assert_close({key: inputs[key] for key in batch}, dict(batch))


def test_t5_trains():
    model, batch = run_recipe("AutoModelForSeq2SeqLM", max_tokens=256)
    untrained = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    with torch.no_grad():
        assert model(**batch).loss < untrained(**batch).loss


def test_the_chat_recipe_trains_on_the_assistants_turns(monkeypatch):
    small = partial(tiny, "CausalLM")
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", small)
    model, batch = run_recipe('batches("chat/"', pack=400, batch_size=1)
    singles = list(map(alone, unpacked(batch)))
    assert len(singles) > 1
    assert summed_loss(model, [batch]) == pytest.approx(summed_loss(model, singles), rel=1e-5)

    tokenizer = AutoTokenizer.from_pretrained(CHAT)
    found = [
        [tokenizer.decode([n for n in each[key] if n != -100]) for key in ("input_ids", "labels")]
        for each in all_examples("chat")
    ]
    wanted = [
        [
            tokenizer.apply_chat_template(messages, tokenize=False),
            "".join(f"{answer['content']}<|im_end|>\n" for answer in messages[1::2]),
        ]
        for messages in CHATS
    ]
    assert sorted(found) == sorted(wanted)


@pytest.mark.parametrize(
    "arguments",
    [
        {"batch_size": 5},
        {"batch_size": 7, "pad_last_batch": True, "pad_to_multiple_of": 8},
        {"max_tokens": 100, "pad_last_batch": True},
        {"pack": 64, "batch_size": 4},
        {"pack": 64, "batch_size": 4, "pad_last_batch": True},
    ],
    ids=str,
)
def test_the_batches_of_all_hosts_add_up_to_the_examples_one_by_one(arguments):
    model, found = tiny("CausalLM", GPT2), []
    for host in range(2):
        batches = tfrecord_io.batches(
            "plain", shuffle=False, num_hosts=2, host_index=host, **arguments
        )
        found += pickle.loads(pickle.dumps(batches.for_transformers()))
    singles = [alone(each) for each in all_examples("plain") if len(each["labels"]) > 1]
    found = [batch for batch in found if counted(batch["labels"][:, 1:])]
    assert summed_loss(model, found) == pytest.approx(summed_loss(model, singles), rel=1e-5)


def test_filler_has_no_class():
    *_, last = tfrecord_io.batches("gpt2", batch_size=32, pad_last_batch=True).for_transformers()
    assert (last["labels"] >= 0).tolist() == [True] * 8 + [False] * 24


def test_a_data_loader_passes_packed_batches_on():
    batches = tfrecord_io.batches("plain", pack=64, batch_size=4, shuffle=False).for_transformers()
    loader = torch.utils.data.DataLoader(batches, batch_size=None)
    for found, wanted in zip(list(loader), list(batches), strict=True):
        assert found["use_cache"] is False
        torch.testing.assert_close(found.to("cpu"), wanted)


def test_prompts_padded_on_the_left_generate_what_they_do_alone():
    options = {"supervised": False, "padding": "pre", "shuffle": False, "batch_size": 4}
    batch = tfrecord_io.batches("plain", **options).for_transformers()[0]
    model, more = tiny("CausalLM", GPT2), {"max_new_tokens": 3, "pad_token_id": 50256}
    rows = zip(batch["input_ids"], batch["attention_mask"], strict=True)
    wanted = [model.generate(ids[mask > 0][None], **more)[0, -3:].tolist() for ids, mask in rows]
    assert model.generate(**batch, **more)[:, -3:].tolist() == wanted
