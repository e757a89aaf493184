import os
import random
import re
import subprocess
import sys

import pytest

from mergebot.footprint.ecosystems import PARSERS, locks
from tests.locks.formats import WRITERS

MEMBERS = ["member0", "member1", "member2", "member3"]
SHOP = {
    "root": ("r", []),
    "member0": ("a", ["egg"]),
    "member1": ("b", ["ms"]),
    "egg": ("c", ["hen", "ms"]),
    "hen": ("d", ["egg"]),
    "ms": ("e", []),
}

every_format = pytest.mark.parametrize("name", WRITERS)


def read(name, workspace):
    return PARSERS[name](WRITERS[name](workspace).encode())


def slice_of(lock, member):
    root = [("", "root")] if lock.slice([("no/folder", "root")]) else []  # only Cargo finds members by name
    return lock.slice([(member, member), *root])


def reached(workspace, member):
    """The oracle: a plain walk over the workspace, before any format is involved."""
    seen, waiting = {}, ["root", member]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen[name] = workspace[name]
            waiting += workspace[name][1]
    return seen


@every_format
def test_a_slice_moves_exactly_when_something_it_reaches_does(name):
    outcomes = set()
    for seed in range(60):
        chance = random.Random(seed)
        names = MEMBERS + [f"library{number}" for number in range(10)]
        before = {entry: ("old", chance.sample(names, chance.randrange(3))) for entry in ["root", *names]}
        victim = chance.choice(list(before))
        edit = chance.choice([("new", before[victim][1]), ("old", chance.sample(names, 3))])
        after = dict(chance.sample(list((before | {victim: edit}).items()), len(before)))  # in another order, too

        old, new = read(name, before), read(name, after)
        for member in MEMBERS:
            moved = slice_of(old, member) != slice_of(new, member)
            assert moved == (reached(before, member) != reached(after, member)), f"seed {seed}, {member}"
            outcomes.add(moved)
    assert outcomes == {True, False}


@every_format
def test_a_dangling_reference_makes_its_members_read_the_whole_file(name):
    broken = SHOP | {"hen": ("d", ["lost"])}
    old, new = read(name, broken), read(name, broken | {"unrelated": ("f", [])})

    assert slice_of(old, "member0") != slice_of(new, "member0")
    assert slice_of(old, "member1") == slice_of(new, "member1")


@every_format
def test_an_unknown_key_is_a_setting(name):
    text = WRITERS[name](SHOP)
    future = '{"future": 1,' + text[1:] if text.startswith("{") else f"future = 1\n{text}"

    assert PARSERS[name](future.encode()).slice([]) != PARSERS[name](text.encode()).slice([])


@every_format
def test_an_unknown_member_has_no_slice(name):
    assert read(name, SHOP).slice([("member0", "member0"), ("member9", "member9")]) is None


@every_format
def test_a_bom_and_crlf_change_nothing(name):
    text = WRITERS[name](SHOP | {"hen": ("d", ["lost"])}) + "\n"
    windows = PARSERS[name](text.replace("\n", "\r\n").encode("utf-8-sig"))

    assert slice_of(windows, "member0") == slice_of(PARSERS[name](text.encode()), "member0")


@every_format
def test_a_long_chain_needs_no_recursion(name):
    chain = {f"link{number}": ("x", [f"link{number + 1}"]) for number in range(1100)} | {"link1100": ("x", [])}

    assert slice_of(read(name, chain | {"root": ("r", []), "member0": ("a", ["link0"])}), "member0")


@every_format
def test_what_cannot_be_read_counts_whole(name, monkeypatch):
    sound = WRITERS[name](SHOP).encode()
    newer = re.sub(rb"\d", b"7", sound, count=1)
    deep = [b"[" * 100_000, b"a = " + b"[" * 100_000]

    for content in [b"", b"[]", b"\xff\xfe", b"\0", b"<<<<<<< ours\n" + sound, sound[:-1], newer, *deep]:
        assert PARSERS[name](content) is None, content[:40]
    for limit, value in [("MAX_BYTES", len(sound) - 1), ("_MAX_VALUES", 10)]:
        with monkeypatch.context() as lowered:
            lowered.setattr(locks, limit, value)
            assert PARSERS[name](sound) is None


@every_format
def test_a_value_of_the_wrong_type_never_raises(name):
    text = WRITERS[name](SHOP)
    for value in re.finditer(r'"[^"]*"|\{[^{}]*\}|\[[^][]*\]', text):
        for wrong in ["1", "[[]]", "{}", '""']:
            if lock := PARSERS[name]((text[: value.start()] + wrong + text[value.end() :]).encode()):
                slice_of(lock, "member0")


@pytest.mark.parametrize("trick", ["a: &a [x, x]\nb: [*a, *a]", "a: 1\na: 2", "<<: {a: 1}", "? [a]\n: 1"])
def test_yaml_that_pnpm_never_writes_counts_whole(trick):
    assert PARSERS["pnpm-lock.yaml"](b"lockfileVersion: '9.0'\na: 1")
    assert PARSERS["pnpm-lock.yaml"](f"lockfileVersion: '9.0'\n{trick}".encode()) is None


def test_slices_are_the_same_under_another_hash_seed():
    files = {name: write(SHOP).encode() for name, write in WRITERS.items()}
    slices = f"[PARSERS[name](content).slice([('member0', 'member0')]) for name, content in {files}.items()]"
    program = f"from mergebot.footprint.ecosystems import PARSERS; print({slices})"

    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "7"})

    assert printed.decode().strip() == str([read(name, SHOP).slice([("member0", "member0")]) for name in WRITERS])
