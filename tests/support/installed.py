"""Virtual environments and packages, laid out as the installers do, with no network."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def everything_in(folder):
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
        for path in folder.rglob("*")
        if ".git" not in path.parts
    }


def package_files(name, version, files):
    record = f"{name}-{version}.dist-info"
    files = files | {
        f"{record}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    return files | {f"{record}/RECORD": "".join(f"{path},,\n" for path in [*files, f"{record}/RECORD"])}


def wheel(folder, name, version, code):
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as file:
        for path, text in package_files(name, version, {f"{name}/__init__.py": code}).items():
            file.writestr(path, text)


class Venv:
    """One without pip."""

    def __init__(self, folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        self.folder, (self.site,) = folder, folder.glob("lib/*/site-packages")

    def activate(self, monkeypatch):
        monkeypatch.setenv("PATH", f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("VIRTUAL_ENV", str(self.folder))

    def install(self, name, version, files, source=None):
        if source:
            origin = json.dumps({"url": source.as_uri(), "dir_info": {}})
            files = files | {f"{name}-{version}.dist-info/direct_url.json": origin}
        write({self.site / path: text for path, text in package_files(name, version, files).items()})

    def add_script(self, name, code):
        (script := self.folder / "bin" / name).write_text(f"#!{self.folder / 'bin' / 'python'}\n{code}\n")
        script.chmod(0o755)
