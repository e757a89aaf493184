"""The causes named for the outputs of real tools, and for archives that are too big to open."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import os
import py_compile
import random
import shutil
import sqlite3
import subprocess
import tarfile
import zipfile
from contextlib import closing

import pytest

from mergebot.verification.explain import Hints, RunHints, compare_text, compare_trees, members
from mergebot.verification.masking import Masker
from mergebot.verification.model import Question

T = 1_790_000_000
ASKED = Question.REPRODUCIBLE


class Runs:
    """Two folders, as two runs left them."""

    def __init__(self, root):
        self.first, self.second = root / "first", root / "the-second"
        self.first.mkdir()
        self.second.mkdir()
        self.hints = Hints(RunHints((str(self.first),), T, T + 1), RunHints((str(self.second),), T + 60, T + 61))

    def leave(self, name, first, second):
        for folder, content in ((self.first, first), (self.second, second)):
            if content is not None:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def shell(self, command):
        for folder, now in ((self.first, T), (self.second, T + 60)):
            subprocess.run(command, shell=True, cwd=folder, check=True, env={**os.environ, "NOW": str(now)})

    def findings(self):
        return compare_trees(self.first, self.second, ASKED, self.hints)

    def causes(self):
        return [(finding.cause, finding.where) for finding in self.findings()]


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)


def tar(members, **facts):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name).replace(**facts)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def zipped(members, second=0):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name, (2026, 1, 1, 0, 0, second)), content, zipfile.ZIP_DEFLATED)
    return out.getvalue()


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("built 2026-12-25T16:27:17Z", "built 2026-12-25T16:27:19Z", "timestamp"),
        ("Fri Dec 25 16:27:17 UTC 2026", "Sat Jan  2 01:00:00 UTC 2027", "timestamp"),
        ("Date: Fri, 25 Dec 2026 16:27:17 +0000", "Date: Fri, 25 Dec 2026 16:27:18 +0000", "timestamp"),
        (f"t={T}.123", f"t={T + 1}.99", "timestamp"),
        (f"{T}123456789", f"{T}987654321", "timestamp"),
        ("v1.0-20261225162717", "v1.0-20261225162719", "timestamp"),
        ('{"at":1790000000123,"n":1}', '{"at":1790000002456,"n":1}', "timestamp"),
        ("a\nb\nc\n", "c\na\nb\n", "file_order"),
        ("a.o b.o c.o", "c.o a.o b.o", "file_order"),
        ('{"a": 1, "b": {"c": 2}}', '{"b": {"c": 2}, "a": 1}', "file_order"),
        ("root=/home/a/shop/src", "root=/builds/b/shop/src", "embedded_path"),
        ("9b2f3c1e-1111-4222-8333-123456789012", "0a0a0a0a-aaaa-4bbb-8ccc-abcdefabcdef", "random_id"),
        ("build 3fa9c2d1", "build 77120458", "random_id"),
        ("/tmp/tmp.Xk3jqpLmZa/x", "/tmp/tmp.aaBqwertyu/x", "random_id"),
        ("/tmp/tmpa_b3kzq1/x", "/tmp/tmpzzqwerty/x", "random_id"),
        ("n: q8Zr+T1x/Lm0aPw9Kd3s==", "n: Hh2Vb7Qn4cXe1Ry6Ju5t==", "random_id"),
        ("id=18231", "id=904", "random_id"),
        ("a\n", "a\na\n", "appended_lines"),
        ("ran 10:00:01\n", "ran 10:00:01\nran 10:00:02\n", "appended_lines"),
        ("PATH=/a", "PATH=/a:/a", "appended_lines"),
        ("1", "2", "unknown"),
        ("colour: purple", "colour: orange", "unknown"),
        ("a\n", "a", "unknown"),
        ("a\nb\n", "a\n", "unknown"),
        ('{"a":1}', '{"a": 1}', "unknown"),
    ],
)
def test_a_text_names_its_cause(first, second, cause):
    [finding] = compare_text("out", first, second, ASKED, Hints(), listing=False)
    assert finding.cause == cause
    assert finding.diff
    assert finding.remedy


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("web\n", "web\nweb\n"),
        ("", "web\n"),
        ("1\n", "2\n"),
        ("web", "web web"),
        ('[{"id":1,"name":"web"}]', '[{"id":1,"name":"web"},{"id":2,"name":"web"}]'),
        ('{"total":1,"tags":["v1"]}', '{"total":2,"tags":["v1","v1-2"]}'),
        (" id\n  1\n(1 row)\n", " id\n  1\n  2\n(2 rows)\n"),
    ],
)
def test_a_listing_that_grows_shows_a_second_resource(first, second):
    [finding] = compare_text("probe", first, second, ASKED, Hints(), listing=True)
    assert finding.cause == "second_resource"


def test_a_known_cause_does_not_hide_another_change():
    found = compare_text("out", "at 10:00:01\nred\n", "at 10:00:02\nblue\n", ASKED, Hints(), listing=False)
    assert [finding.cause for finding in found] == ["timestamp", "unknown"]


def test_tar_and_gzip_record_times_until_told_not_to(runs):
    runs.shell("echo hi > a; touch -d @$NOW a; tar cf a.tar a; touch -d @$NOW a.tar; gzip a.tar")
    [finding] = runs.findings()
    assert (finding.cause, finding.where) == ("timestamp", "a.tar.gz")
    assert "gzip -n" in finding.remedy
    assert "--mtime" in finding.remedy

    runs.shell("tar cf - --mtime=@0 a | gzip -n > a.tar.gz")
    assert runs.findings() == []


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize(
    ("source", "flags", "cause"), [("__TIME__", "", "timestamp"), ('"hello"', "-g", "embedded_path")]
)
def test_a_compiled_program_has_one_cause_and_its_build_id_is_not_another(runs, source, flags, cause):
    runs.leave("a.c", *[f"const char *s = {source}; int main(void) {{ return *s; }}"] * 2)
    runs.shell(f"SOURCE_DATE_EPOCH=$NOW gcc {flags} -Wl,--build-id a.c -o app")
    assert runs.causes() == [(cause, "app")]


def test_a_pyc_holds_its_sources_time(runs):
    runs.shell("echo 'x = 1' > a.py; touch -d @$NOW a.py")
    for folder in (runs.first, runs.second):
        mode = py_compile.PycInvalidationMode.TIMESTAMP
        py_compile.compile(folder / "a.py", folder / "a.pyc", "a.py", invalidation_mode=mode)
    assert runs.causes() == [("timestamp", "a.pyc")]


def test_five_hundred_members_and_the_record_make_one_finding(runs):
    def wheel(second):
        built = f"BUILT = '2026-01-01 00:00:{second:02}'".encode()
        members = {f"pkg/m{n}.py": b"pass" for n in range(500)} | {"pkg/x.py": built}
        return zipped(members | {"a.dist-info/RECORD": f"pkg/x.py,{hashlib.sha256(built).hexdigest()}"}, second)

    runs.leave("dist/a.whl", wheel(2), wheel(4))
    [finding] = runs.findings()
    assert (finding.cause, finding.where) == ("timestamp", "dist/a.whl!pkg/x.py")
    assert "+BUILT = '2026-01-01 00:00:04'" in finding.diff


def test_a_list_of_checksums_is_a_consequence(runs):
    runs.shell("echo $NOW > stamp; sha256sum stamp > SHA256SUMS")
    assert runs.causes() == [("timestamp", "stamp")]


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, bz2.compress])
def test_it_looks_through_nested_archives(runs, compress):
    def packed(folder):
        return compress(tar({"../../lib.jar": zipped({"where.txt": f"{folder}/src"})}))

    runs.leave("a", packed(runs.first), packed(runs.second))
    assert ("embedded_path", "a!../../lib.jar!where.txt") in runs.causes()


def test_order_owner_mode_and_extra_members(runs):
    files = {"a": b"1", "b": b"2"}
    runs.leave("order.tar", tar(files), tar(dict(reversed(files.items()))))
    runs.leave("owner.tar", tar(files, uid=1), tar(files, uid=2))
    runs.leave("mode.tar", tar(files, mode=0o644), tar(files, mode=0o664))
    runs.leave("more.zip", zipped(files), zipped(files | {"c": b""}))
    runs.leave("gone/file", "x", None)
    assert set(runs.causes()) == {
        ("file_order", "order.tar"),
        ("ownership", "owner.tar!a"),
        ("mode", "mode.tar!a"),
        ("new_file", "more.zip!c"),
        ("missing_file", "gone/file"),
    }


def test_a_tar_that_stops_at_its_last_byte_is_opened(runs):
    runs.leave("layer", tar({"built": b"10:00:01"})[:520], tar({"built": b"10:00:02"})[:520])
    assert runs.causes() == [("timestamp", "layer!built")]


def test_a_file_that_is_named_for_the_time_is_paired(runs):
    runs.shell("echo same > backup-$NOW.sql")
    assert runs.causes() == [("timestamp", f"backup-{T}.sql")]


def test_links_are_not_followed_and_pipes_not_read(runs):
    runs.shell("ln -s $PWD/missing link; mkfifo pipe")
    assert runs.causes() == [("embedded_path", "link")]


def test_a_row_that_is_inserted_twice(runs):
    for folder, times in ((runs.first, 1), (runs.second, 2)):
        with closing(sqlite3.connect(folder / "app.db")) as database:
            database.executescript("CREATE TABLE users (name);" + "INSERT INTO users VALUES ('admin');" * times)
    [finding] = runs.findings()
    assert finding.cause == "second_resource"
    assert "+INSERT INTO \"users\" VALUES('admin');" in finding.diff


def layout(stamp):
    files = {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}'}

    def blob(content):
        digest = hashlib.sha256(content := content if isinstance(content, bytes) else json.dumps(content).encode())
        files[f"blobs/sha256/{digest.hexdigest()}"] = content
        return {"digest": f"sha256:{digest.hexdigest()}", "size": len(content)}

    layers = [tar({"base": b"same"}), tar({"etc/built": stamp})]
    config = blob({"rootfs": {"diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in layers]}})
    manifest = blob({"config": config, "layers": [blob(gzip.compress(layer, mtime=0)) for layer in layers]})
    return dict(sorted(files.items())) | {"index.json": json.dumps({"manifests": [manifest]}).encode()}


def test_the_blobs_of_an_image_are_paired_by_their_place(runs):
    one, other = layout(b"10:00:01"), layout(b"10:00:02")
    runs.leave("image.tar", tar(one), tar(other))
    for name in one | other:
        runs.leave(f"image/{name}", one.get(name), other.get(name))
    assert sorted(runs.causes()) == [
        ("timestamp", "image.tar!manifest-1/layer-2!etc/built"),
        ("timestamp", "image/manifest-1/layer-2!etc/built"),
    ]


def test_bombs_are_refused_and_the_report_says_so(runs, monkeypatch):
    monkeypatch.setattr(members, "ALLOWANCE", 1000)
    monkeypatch.setattr(members, "MAX_MEMBERS", 20)
    nested = [b"1", b"2"]
    for _ in range(20):
        nested = [gzip.compress(each, mtime=0) for each in nested]
    runs.leave("deep.gz", *nested)
    runs.leave("big.bz2", bz2.compress(bytes(10**6)), bz2.compress(bytes(10**6 + 1)))
    runs.leave("big.zip", zipped({"z": bytes(10**6)}), zipped({"z": bytes(10**6 + 1)}))
    runs.leave("many.zip", *(zipped({str(n): b"" for n in range(21)}, second) for second in (0, 2)))

    assert [cause for cause, _ in runs.causes()] == ["unknown"] * 4
    assert [sentence.split(": ")[1] for sentence in runs.hints.not_opened] == [
        "it unpacks to more than the 0 MiB allowed for it.",
        "it unpacks to more than the 0 MiB allowed for it.",
        "it lies inside 8 other archives or compressions.",
        "it has more than 20 members.",
    ]


def test_any_changed_byte_is_a_finding_and_never_a_crash(runs):
    chance = random.Random(1)
    files = {"a.json": b'{"a": [1, 2]}', "b": b"\0\1\2"}
    samples = [zipped(files), tar(files)[:2048], gzip.compress(tar(files)), lzma.compress(b"a"), tar(layout(b"x"))]
    for sample in [*samples, b'{"a": "b"}\n']:
        for _ in range(60):
            damaged = bytearray(sample)
            damaged[chance.randrange(len(sample))] ^= chance.randrange(1, 256)
            runs.leave("a", sample, bytes(damaged))
            assert compare_trees(runs.first, runs.second, ASKED, runs.hints)


@pytest.mark.parametrize("padding", range(100, 170, 7))
def test_no_part_of_a_secret_survives_the_cut_of_a_diff(runs, padding):
    secret = "zebra-QUARTZ-jumps-9071"
    runs.hints = Hints(masker=Masker({"DEPLOY_TOKEN": secret}))
    line = "." * padding + secret
    runs.leave("text", f"a{line}", f"b{line}")
    runs.leave("binary", f"\0{line} 10:00:01", f"\0{line} 10:00:02")
    runs.leave("json", json.dumps([]), json.dumps([line]))
    runs.leave("half", secret, secret[:-4] + "\n" + secret[-4:])
    shown = "".join(finding.model_dump_json() for finding in runs.findings())
    assert len(runs.findings()) == 4
    assert not any(secret[at : at + 4] in shown for at in range(len(secret) - 3))
