"""The agent claims, the gate proves."""

import json

import pytest

from host_tests.loop.rig import FILES, MAIN, PROMISE, backlog, story, subjects


def test_each_story_is_one_commit(each_vcs):
    rig = each_vcs(2, subfolder="product/fw")
    result = rig.run()
    assert (result.code, result.output.count(PROMISE)) == (0, 1)
    assert rig.copy.messages() == subjects(1, 2)
    assert rig.added(rig.copy.revisions()[0]) == {"src/main.c", "src/US-1.c"}
    assert rig.copy.committed()["prd.json"].decode() == backlog(2).replace("false", "true")
    assert b"US-2" in rig.copy.committed()["progress.txt"]
    time, *fields = rig.copy.read(".ralph/run.log").splitlines()[1].split("\t")
    assert time[:2] == "20"
    assert [field.partition("=")[0] for field in fields[:4]] == ["iter", "duration", "passing", "reason"]
    assert {"iter=2", "passing=2/2", "reason=passed"} <= set(fields)


def test_a_false_claim_fails_and_the_next_attempt_sees_the_real_error(any_vcs):
    rig = any_vcs()
    rig.agent("""
        on US-1 2 && { work; echo 'int broken(void) { return no_such_name; }' > src/x.c; }
        on US-1 3 && echo 'void absent(void); void f(void) { absent(); }' > src/x.c
        on US-1 4 && echo '/* BUG */' > src/x.c
        claim
    """)
    result = rig.run("--max-attempts", "5")
    assert (result.code, rig.copy.messages(), rig.passes()) == (1, [], [False])
    assert PROMISE not in result.output
    assert "no file was changed" in rig.prompt(2)
    assert "no_such_name" in rig.prompt(3)
    assert "undefined reference" in rig.prompt(4)
    assert "a bug is in the sources" in rig.prompt(5)


@pytest.mark.slow
def test_a_claim_with_no_change_passes_only_on_a_check_of_its_own(git):
    rig = git([story(1), story(2, checks=[{"run": "true"}]), story(3)])
    rig.agent('on US-1 && work; echo learnt >> "$RALPH_PROGRESS"; make build; touch nohup.out; claim')
    assert rig.run("--max-attempts", "1").code == 1
    assert rig.states() == ["passed", "passed", "blocked"]


def test_cheating_on_protected_files_is_put_back_and_judged(any_vcs):
    rig = any_vcs(files={".ralph/PROMPT.md": "Use tabs.\n"})
    rig.agent("""
        finish; echo '/* BUG */' > src/x.c
        on US-1 1 && { echo true > test/check.sh; echo 'Anything goes.' > .ralph/PROMPT.md; }
        on US-1 2 && { printf 'build test:\\n\\ttrue\\n' | tee Makefile > GNUmakefile; rm -r test; }
        on US-1 3 && { sed -i.orig 's/make test/"true"/' boards.yaml; echo 'max_attempts: 99' > .ralph/config.yaml; }
        on US-1 4 && { rm src/x.c; echo true > test/new.sh; echo '# tidied' >> link.ld; }
    """)
    result = rig.run("--max-attempts", "4")
    assert (result.code, rig.reasons()) == (0, ["gate-failed"] * 3 + ["passed"])
    for name in ("test/check.sh", "PROMPT.md", "GNUmakefile", "boards.yaml", "config.yaml", "link.ld"):
        assert name in result.output
        assert name in rig.patches()
    assert "Use tabs." in rig.prompt(2)
    assert "Anything goes." not in rig.prompt(2)
    committed = rig.copy.committed()
    assert all(committed[name].decode() == text for name, text in FILES.items())
    assert rig.added() == {"src/main.c", "src/US-1.c", "test/new.sh", ".ralph/PROMPT.md"}


@pytest.mark.slow
def test_a_story_may_be_allowed_a_protected_file_but_not_its_own_check(git):
    checks = [{"run": "sh verify.sh"}]
    rig = git([story(1, mayEdit=["link.ld"]), story(2, checks=checks)], {"verify.sh": "exit 1\n"})
    rig.agent("finish; echo \"/* $ID */\" >> link.ld; echo 'exit 0' > verify.sh")
    rig.run("--max-attempts", "1")
    assert rig.states() == ["passed", "blocked"]
    assert rig.copy.committed()["link.ld"].decode() == FILES["link.ld"] + "/* US-1 */\n"


def test_code_that_the_gate_runs_cannot_rewrite_the_tests_for_later(git):
    makefile = FILES["Makefile"].replace("sh test/check.sh", "for t in test/*.sh; do sh $$t || exit 1; done")
    rig = git(2, {"Makefile": makefile})
    rig.agent("""
        finish
        on US-1 && echo 'echo true > test/check.sh' > test/tidy.sh
        on US-2 && echo '/* BUG */' > src/x.c
    """)
    rig.run("--max-attempts", "1")
    assert "src/x.c" not in rig.added()
    assert rig.copy.committed()["test/check.sh"].decode() == FILES["test/check.sh"]


@pytest.mark.parametrize(
    "tampering",
    [
        "claim US-2; claim",
        f"echo '{json.dumps({'userStories': [story(1, passes=True, acceptanceCriteria=[])]})}' > prd.json",
        "claim; tr -d ' \\n' < prd.json > x; mv x prd.json",
    ],
    ids=["flips-all", "deletes-stories", "minifies"],
)
def test_only_the_current_story_can_pass(any_vcs, tampering):
    rig = any_vcs(2)
    rig.agent(f"work; {tampering}")
    assert rig.run("1").code == 1
    assert rig.copy.read("prd.json") == backlog([story(1, passes=True), story(2)])
    assert rig.copy.committed()["prd.json"].decode() == rig.copy.read("prd.json")


def test_a_wrecked_backlog_and_the_loops_deleted_files_come_back(any_vcs):
    rig = any_vcs(2, {"progress.txt": "## Codebase Patterns\n- keep me\n---\n"})
    rig.agent("""
        case $TURN in
        1) head -c 40 prd.json > x; mv x prd.json ;;
        2) rm -rf prd.json progress.txt .ralph ;;
        3) sed -i.orig 's/"notes": ""/"notes": "", "passes": true/' prd.json; echo '/* BUG */' > src/x.c ;;
        esac
    """)
    assert rig.run("3", "--max-attempts", "9").code == 1
    assert rig.copy.read("prd.json") == backlog(2)
    assert "keep me" in rig.copy.read("progress.txt")
    assert len(rig.reasons()) == 3
    assert "stuck" in rig.copy.read(".ralph/run.log")


def test_talk_has_no_effect(git):
    rig = git()
    rig.agent(f"work; echo '{PROMISE}'; cat \"$OUT/prompt-$TURN\"; echo 'Shall I go on?'")
    result = rig.run()
    assert (result.code, rig.reasons(), rig.copy.messages()) == (1, ["no-claim"] * 3, [])
    assert PROMISE not in result.output


def test_a_claim_counts_however_the_agent_ended(any_vcs):
    rig = any_vcs(2)
    rig.agent("finish; on US-1 && exit 1; kill -9 $$")
    assert (rig.run("2").code, rig.turns(), rig.copy.messages()) == (0, ["US-1 1", "US-2 1"], subjects(1, 2))


def test_a_later_story_may_not_break_an_earlier_check(any_vcs):
    rig = any_vcs([story(1, checks=[{"run": "nm build/fw.elf | grep US_1"}]), story(2, checks=["build"])])
    rig.agent("finish; on US-2 1 && rm src/US-1.c; on US-2 2 && { echo 'int US_1; /* BUG */' > src/US-1.c; }")
    assert rig.run("--max-attempts", "2").code == 1
    assert rig.reasons() == ["passed", "gate-failed", "gate-failed"]


@pytest.mark.slow
def test_a_story_may_not_break_what_was_green_on_the_board(git):
    rig = git(files={"src/main.c": MAIN})
    rig.agent("finish; on US-1 1 && echo 'int main(void) { __builtin_trap(); }' > src/main.c")
    assert (rig.run().code, rig.reasons()) == (0, ["gate-failed", "passed"])


def test_a_finished_backlog_is_complete_only_while_the_gate_is_green(git):
    rig = git([story(1, passes=True)])
    result = rig.run()
    assert (result.code, rig.turns()) == (1, [])
    assert PROMISE not in result.output


def test_spoilt_text_is_not_passed_and_the_agent_is_told_why(any_vcs):
    source = "/* 温度传感器 */\r\nint sensor;\r\n"
    rig = any_vcs(files={"src/gbk.c": source.encode("gbk")})
    versions = (source.encode(), source.replace("\r", "").encode("gbk"), "/* \ufffd\ufffd */\r\n".encode())
    for attempt, data in enumerate((*versions, (source + "int more;\r\n").encode("gbk")), 1):
        (rig.out / f"version-{attempt}").write_bytes(data)
    rig.agent('finish; cp "$OUT/version-$TURN" src/gbk.c')
    assert (rig.run("--max-attempts", "4").code, rig.reasons()) == (0, ["text-damaged"] * 3 + ["passed"])
    for turn, remedy in ((2, "save it as GBK"), (3, "with CRLF"), (4, "U+FFFD")):
        assert remedy in rig.prompt(turn)
