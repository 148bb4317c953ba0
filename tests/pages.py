"""Runs the code blocks of a Markdown page, by the rules in docs/development.md."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
NOT_RUN = re.compile(r"# Not run by the tests: needs \w+")
# .ci/run does the real installing and building, once.
SHELL = f"""
pip() {{ test "$1" = install; }}
make() {{ command make --dry-run --directory="{ROOT}" "$@" > /dev/null; }}
python() {{ "{sys.executable}" "${{@/#examples/{ROOT}/examples}}"; }}
"""


def run_shell(code, *, only_check):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for extras in re.findall(r'"\.\[(.*?)\]"', code):
        assert set(extras.split(",")) <= set(project["optional-dependencies"])
    if os.name == "posix":
        command = ["bash", "-nc" if only_check else "-ec", SHELL + code]
        subprocess.run(command, check=True, env=os.environ | {"MPLBACKEND": "agg"})


def run_page(path):
    text, namespace = path.read_text(encoding="utf-8"), {}
    for block in FENCE.finditer(text):
        indent, language, code = block.groups()
        code = re.sub(f"(?m)^{indent}", "", code)
        only_check = bool(NOT_RUN.match(code))
        if language == "python":
            # The padding gives tracebacks the page's line numbers.
            padding = "\n" * text.count("\n", 0, block.start(3))
            compiled = compile(padding + code, path, "exec")
            if not only_check:
                exec(compiled, namespace)
        elif language == "sh":
            run_shell(code, only_check=only_check)
        else:
            assert language == "text" or language.startswith("{"), f"no rule for ```{language}"
