"""The package's layers, and the promises that the docs make."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kerneltest.cli.commands import kerneltest as group

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        (page.name, block)
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    ]


def wording(output):
    """Every word, and every number's sign. The last digits may differ between processors."""
    return re.findall(r"[A-Za-z_]+|(?<![\w.])-(?=\d)", output)


def test_wording_tells_more_from_less():
    assert wording("x = 2.55  more  0.166") == wording("x = 2.56 more 0.17") != wording("x = 2.55  less  0.166")
    assert wording("x = 2.55") != wording("x = -2.55")


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", dict(blocks("console")))
def test_documented_commands_print_what_the_docs_show(cli, checkout, page):
    for block in (block for own, block in blocks("toml") if own == page and block.startswith("# gate.toml")):
        Path("gate.toml").write_text(block)
    for session in "".join(block for own, block in blocks("console") if own == page).split("$ kerneltest ")[1:]:
        command, _, shown = session.partition("\n")
        # A plot is slow, and adds nothing to what is printed.
        ran = cli(*shlex.split(re.sub(r" --(plot|html) \S+", "", command)))
        assert ran.code == ("check" in command), ran.err
        assert wording(ran.err + ran.out) == wording(shown), ran.out


def test_the_readmes_gate(cli, checkout):
    (commands,) = (block for page, block in blocks("sh") if page == "README.md" and "backtest" in block)
    assert [cli(*shlex.split(line)[1:]).code for line in commands.splitlines()] == [0, 1]
    assert "unlike the 60 before it, in distance" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(("page", "block"), blocks("python"), ids=lambda value: value[:30])
def test_documented_python_runs(checkout, page, block):
    namespace = {}
    exec(block, namespace)
    assert len(namespace) > 1


@pytest.mark.skipif(not (shutil.which("jq") and shutil.which("bash")), reason="needs bash and jq")
def test_documented_pipelines(checkout):
    define = f'kerneltest() {{ {shlex.quote(sys.executable)} -m kerneltest "$@"; }}\n'
    (gate,) = (
        subprocess.run(["bash", "-c", define + block], capture_output=True, text=True) for _, block in blocks("bash")
    )
    assert gate.returncode == 1 and "amount values" in gate.stdout


def test_documented_gate_and_model_files(cli, checkout):
    Path("sample_data/shown.toml").write_text(dict(blocks("toml"))["gates.md"])
    assert [check["status"] for check in cli("check", "sample_data/shown.toml", "--json").json["results"]] == [
        "passed",
        "failed",
        "passed",
    ]
    Path("shown.json").write_text(blocks("json")[0][1])
    assert not cli("gof", "sample_data/waits.csv", "--x", "minutes", "--model", "shown.json", "--json").json["reject"]


@pytest.mark.parametrize("name", group.commands)
def test_each_command_has_a_working_example_and_documented_options(cli, checkout, name):
    example = re.search(r"kerneltest (.*)", group.commands[name].help.partition("Example:")[2])[1]
    assert cli(*shlex.split(example)).code == (name == "check")
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    flags = [flag for option in group.commands[name].params for flag in option.opts if flag.startswith("--")]
    assert [flag for flag in flags if f"`{flag}" not in manual] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
        for target, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text("utf-8")):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (target or page.name)).read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings], page.name


def test_sample_data_comes_from_its_generator(tmp_path):
    subprocess.run([sys.executable, ROOT / "sample_data" / "generate.py", tmp_path], check=True)
    written = list(tmp_path.iterdir())
    assert len(written) == 15
    assert [path.name for path in written if path.read_text() != (ROOT / "sample_data" / path.name).read_text()] == []
    assert sum(path.stat().st_size for path in (ROOT / "sample_data").iterdir()) < 1e6
