import subprocess

import pytest

from spanbench_core.store import check_writable, replace_file
from support.product import SPANBENCH, spanbench


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_output_is_written_through_a_link(log, project, name):
    log.add_run()
    (project / "real").write_text("old")
    (project / name).symlink_to("real")
    spanbench("analyze", "sql", "SELECT token_proxy FROM runs", "--output", name)
    assert (project / name).is_symlink() and b"token_proxy" in (project / "real").read_bytes()


def test_a_link_to_a_file_that_is_yet_to_be_made_stays(project):
    (link := project / "link").symlink_to("real")
    check_writable(link)
    replace_file(link, b"new")
    assert link.is_symlink() and (project / "real").read_bytes() == b"new"


def test_output_to_a_redirected_stdout_keeps_what_the_file_holds(project):
    (project / "all.txt").write_text("first\n")
    with open("all.txt", "a") as file:
        command = ["analyze", "sql", "SELECT 7 AS n", "--format", "csv", "--output", "/dev/fd/1"]
        subprocess.run([*SPANBENCH, *command], stdout=file, check=True)
    assert (project / "all.txt").read_text() == "first\nn\n7\n"
