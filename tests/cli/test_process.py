"""The command as a process, and the library as a guest in one."""

import csv
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import kerneltest
from kerneltest.data.parallel import thread_map

COMMAND = [sys.executable, "-m", "kerneltest"]


@pytest.fixture
def shell(tmp_path, samples):
    gate = f'[[check]]\nname = "ring"\ntest = "indep"\ndata = "{samples}/ring.csv"\nx = "x"\ny = "y"\n'
    (tmp_path / "gate.toml").write_text(gate + 'fail_if = "not-rejected"\n')

    def run(line, **environment):
        environment |= {"K": " ".join(COMMAND), "RING": f"indep {samples}/ring.csv --x x --y y"}
        return subprocess.run(
            ["bash", "-c", line], capture_output=True, text=True, cwd=tmp_path, env=os.environ | environment
        )

    return run


def test_reports_are_added_to_streams_and_the_step_summary(shell, tmp_path):
    line = "echo earlier > s.md; (echo earlier; $K check gate.toml --junit /dev/stdout --markdown s.md) > log"
    assert shell(line, GITHUB_STEP_SUMMARY="s.md").returncode == 0
    log, summary = ((tmp_path / name).read_text() for name in ("log", "s.md"))
    assert log.startswith("earlier\n<?xml") and "ring" in log.partition("</testsuites>")[2]
    assert summary.startswith("earlier\n") and "ring" in summary


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
@pytest.mark.parametrize(
    "line", ["indep absent.csv --x x --y y 2>/dev/full", "2>/dev/full", "--help >&-", "$RING >/dev/full 2>&1"]
)
def test_broken_streams_are_no_finding(shell, line):
    assert shell(f"$K {line}").returncode == 2


def test_odd_surroundings_still_give_the_result(shell, tmp_path):
    done = shell("$K $RING --plot p.png --fail-if rejected 2>&- <&-", COLUMNS="0", MPLBACKEND="absent")
    assert done.returncode == 1 and "p-value" in done.stdout and (tmp_path / "p.png").exists()


@pytest.mark.parametrize("body", ["raise BaseException('x')", "raise GeneratorExit", "raise SystemExit(1)"])
@pytest.mark.parametrize("form", ["{}\n", "def f(x):\n    {}\n"])
def test_whatever_a_model_raises_is_no_finding(cli, write, samples, form, body):
    model = write(form.format(body), "m.py")
    assert cli("gof", samples / "ring.csv", "--x", "x", "--model", f"{model}:f").refused("raised")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it needs the GNU C library")
def test_a_c_library_that_exits_is_no_finding(shell, write, samples):
    """As OpenBLAS does when it runs out of memory."""
    write("import ctypes\ndef f(x):\n    ctypes.CDLL(None).exit(1)\n", "m.py")
    assert shell(f"$K gof {samples}/ring.csv --x x --model m.py:f").returncode == 2


@pytest.mark.parametrize(("number", "deaf"), [(signal.SIGTERM, False), (signal.SIGHUP, True)])
def test_a_signal_leaves_no_copy_behind(tmp_path, write, number, deaf):
    """A deaf model stands for a library that Python cannot interrupt."""
    (folder := tmp_path / "tmp").mkdir()
    wait = "\n        try: time.sleep(9)\n        except BaseException: pass" if deaf else " time.sleep(9)"
    model = write(f"import time\ndef f(x):\n    print('in', flush=True)\n    while True:{wait}\n", "m.py")
    arguments, pipes = (
        ["gof", "-", "--x", "x", "--model", f"{model}:f"],
        dict.fromkeys(["stdin", "stderr"], subprocess.PIPE),
    )
    with subprocess.Popen([*COMMAND, *arguments], env=os.environ | {"TMPDIR": str(folder)}, **pipes) as process:
        try:
            process.stdin.write(b"x\n" + b"".join(b"%f\n" % (k / 7) for k in range(50))), process.stdin.close()
            assert process.stderr.readline() == b"in\n" and any(folder.iterdir())
            process.send_signal(number)
            assert process.wait(30) == 128 + number and not any(folder.iterdir())
        finally:
            process.kill()


def test_a_failed_write_names_the_temporary_folder(cli, write, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    path = write("x,y\n1,2\n".encode("utf-16"))
    assert cli("indep", path, "--x", "x", "--y", "y", "--encoding", "utf-16").refused("temporary folder", "gone")


def test_threads_leave_the_host_as_it_was(write, tmp_path, rng, monkeypatch):
    import matplotlib

    monkeypatch.setenv("KERNELTEST_THREADS", "2")
    data = write("x\n" + "\n".join(map(str, rng.standard_normal(40))))
    model = write("import time\ntime.sleep(0.03)\ndef f(x):\n    time.sleep(0.01)\n    return -x\n", "m.py")

    def state():
        style = {key: value for key, value in dict.items(matplotlib.rcParams) if key != "backend"}
        blas = [own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"]
        return sys.stdout, list(sys.path), list(sys.argv), csv.field_size_limit(), style, list(warnings.filters), blas

    def job(number):
        # The first to begin is the first to end, which undoes nested changes in the wrong order.
        time.sleep(0.02 * number)
        list(thread_map(time.sleep, [0.05, 0.05]))
        kerneltest.gof("x", f"{model}:f", data=data, plot=tmp_path / f"{number}.svg")

    job(0)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before = state()
        list(pool.map(job, range(2)))
        assert state() == before
