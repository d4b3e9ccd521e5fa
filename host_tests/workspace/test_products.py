import os
import shutil

from host_tests.workspace.desk import FILES

DROPPINGS = (
    "build/gen.c", "src/a/b/main.o", "src/main.d", "MDK/Objects/fw.axf", "MDK/main.crf", "nohup.out", "agent.log",
    "fw.bin", "fw.hex", ".ralph/run.log", ".ralph/runs/1/gate.json", "hil/__pycache__/a.pyc",
    "b2/CMakeCache.txt", "b2/Makefile", "b2/sub/libhal.a", "compile_commands.json",
)  # fmt: skip


def gate_writes(desk, files):
    with desk.workspace.learning_products():
        desk.copy.write(files)


def test_droppings_are_no_change_even_if_the_agent_adds_them(desk):
    desk.begin()
    desk.copy.write(dict.fromkeys(DROPPINGS, "x") | {"src/new.c": "new\n"})
    shutil.copy(shutil.which("true"), desk.root / "test/test_main")
    desk.copy.run("add", "--force", ".")
    assert not desk.guard()
    desk.commit()
    assert desk.copy.committed().keys() - FILES.keys() == {"src/new.c"}


def test_a_binary_that_the_code_or_the_tests_need_is_work(git):
    git.begin()
    git.copy.write({"src/font.s": '.incbin "font.bin"\n', "font.bin": "x", "test/capture.bin": "x", "ont.bin": "x"})
    assert git.changes().keys() == {"src/font.s", "font.bin", "test/capture.bin"}


def test_a_new_ignore_rule_cannot_hide_sources(git):
    git.begin()
    git.copy.write({"drivers/new.c": "new\n", "drivers/libx.a": "x", "drivers/scratch.tmp": "x"})
    git.copy.ignore("drivers/")
    git.commit()
    assert git.copy.committed().keys() - FILES.keys() == {".gitignore", "drivers/new.c", "drivers/libx.a"}


def test_dropping_an_ignore_rule_exposes_nothing_private(git):
    git.copy.ignore("secret.h", "*.tmp", "!keep.tmp")
    git.copy.write({"cache/.gitignore": "*\n"})
    git.copy.commit_all("ignore")
    git.copy.write({"secret.h": "key\n"})
    git.begin()
    git.copy.write({"secret.h": "other key\n", "keep.tmp": "x", "a.tmp": "x", "cache/a.c": "x"})
    (git.root / ".gitignore").unlink()
    assert git.changes().keys() == {".gitignore", "keep.tmp"}


def test_what_the_gate_writes_is_learnt_for_good(desk):
    gate_writes(desk, {"sizes.txt": "1", "gen/table.c": "1", "version.h": "1"})
    desk.restart()
    assert not desk.begin().user_edits
    desk.copy.write({"sizes.txt": "2", "gen/other.dat": "2", "version.h": "2"})  # the agent builds too
    assert not desk.changes()
    desk.copy.write({"src/new.c": "new\n", "results.xml": "2", "gen/by_hand.c": "new\n"})
    gate_writes(desk, {"version.h": "3", "results.xml": "3"})
    assert desk.changes().keys() == {"src/new.c", "gen/by_hand.c"}


def test_tracked_outputs_are_not_the_users_and_alone_are_no_change(desk):
    desk.copy.write({"release/fw.hex": "0", "src/build_info.h": "0"})
    desk.copy.commit_all("outputs")
    gate_writes(desk, {"release/fw.hex": "1", "src/build_info.h": "1"})
    assert not desk.begin().user_edits
    desk.copy.write({"release/fw.hex": "2", "src/build_info.h": "2"})
    assert not desk.changes()
    desk.copy.write({"src/util.c": "work\n"})
    gate_writes(desk, {"release/fw.hex": "3", "src/build_info.h": "3"})
    from_build = {change.path: change.from_build for change in desk.workspace.changes(desk.snapshot)}
    assert from_build == {"release/fw.hex": True, "src/build_info.h": True, "src/util.c": False}


def test_sources_that_change_during_a_gate_stay_somebodys_work(git):
    git.copy.write({"notes.txt": "0"})
    git.copy.commit_all("notes")
    gate_writes(git, {"src/util.c": "saved by the user\n", "notes.txt": "saved by the user\n", "idea.c": "new\n"})
    git.copy.write({"diary.txt": "1"})
    git.begin()
    gate_writes(git, {"diary.txt": "saved by the user\n"})
    assert git.begin().user_edits == {"src/util.c", "notes.txt", "idea.c", "diary.txt"}
    git.copy.write({"src/version.c": "int  v;\n", "src/main.c": "int  a;\n"})
    gate_writes(git, {"src/version.c": "int v;\n", "src/main.c": "int a;\n"})  # a formatter
    assert git.changes().keys() == {"src/version.c", "src/main.c"}


def test_a_test_that_rewrites_a_protected_file_does_not_free_it(git):
    git.copy.write({"test/results.bin": "golden"})
    git.copy.commit_all("golden")
    git.begin()
    gate_writes(git, {"test/results.bin": "cheat"})
    assert git.guard().keys() == {"test/results.bin"}


def test_an_image_folder_that_holds_sources_is_no_product(git):
    git.copy.write({"boards.yaml": "firmware: {build: make, image: src/fw.elf, outputs: ['*.stamp', gen/]}\n"})
    git.restart()
    git.begin()
    git.copy.write({"src/fw.elf": "x", "src/new.c": "new\n", "a.stamp": "x", "src/gen/x.c": "x"})
    assert git.changes().keys() == {"src/new.c"}


def test_an_old_test_program_in_a_protected_folder_never_returns_looking_fresh(git):
    program = git.root / "test/test_main"
    program.write_bytes(b"\x7fELF built by the user last week")
    os.utime(program, (1e9, 1e9))
    git.begin()
    program.write_bytes(b"\x7fELF built by the agent")
    assert (git.guard(), git.changes()) == ({}, {})
    program.unlink()
    assert (git.guard().keys(), program.stat().st_mtime) == ({"test/test_main"}, 1e9)
