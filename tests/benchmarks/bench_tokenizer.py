"""The context proxy beside real tokenizers' counts of the same conversations.

Run it after `make study`, with `tokenizers` 1.0 and `tiktoken` installed: bench_tokenizer.py study NAME...
A name is a model on Hugging Face, or an encoding of tiktoken such as o200k_base.

Each mode's plans are joined five at a time, into three of ten calls or more. A scripted model asks the built-in
agent for those calls, and every request that it gets is counted: tools, prompts, calls and results.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import tiktoken
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[2]
SCENARIOS = [
    tomllib.loads(path.read_text()) for path in sorted(ROOT.glob("scenarios/studies/*/scenarios/*.toml"))
]
PROGRAMS = ROOT / ".venv" / "bin"
TOKENS_AROUND_A_MESSAGE = 4


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        turn, message = len(self.server.requests), {"role": "assistant", "content": ""}
        for call in self.server.calls[turn - 1 : turn]:
            function = {"name": call["tool"], "arguments": compact(call.get("arguments", {}))}
            message["tool_calls"] = [{"id": str(turn), "type": "function", "function": function}]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(compact({"choices": [{"message": message}]}).encode())

    def log_message(self, *_):
        pass


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def counter(name):
    encode = (
        Tokenizer.from_pretrained(name).compile().encode
        if "/" in name
        else tiktoken.get_encoding(name).encode
    )
    return lambda text: len(encode(text))


def tokens_in(request, count):
    texts = [compact(request["tools"])]
    for message in request["messages"]:
        texts += [message["content"], *(compact(call["function"]) for call in message.get("tool_calls", ()))]
    return sum(map(count, texts)) + TOKENS_AROUND_A_MESSAGE * len(request["messages"])


def recorded(mode, question, url):
    with tempfile.TemporaryDirectory() as folder:
        modes = {mode: {"model": "scripted", "base_url": url, "token_budget": 10**9}}
        scenario = {"scenario_id": "long", "question": question, "repo_path": "repo", "modes": modes}
        Path(folder, "long.json").write_text(compact(scenario))
        options = ["--store", folder, "--output", f"{folder}/run.json"]
        subprocess.run(
            [PROGRAMS / "spanbench", "run", f"{folder}/long.json", *options], capture_output=True, check=True
        )
        return json.loads(Path(folder, "run.json").read_text())


if __name__ == "__main__":
    counters = {name: counter(name) for name in sys.argv[2:]}
    os.chdir(sys.argv[1])
    here = Path.cwd()
    os.environ |= {
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "HF_HUB_OFFLINE": "1",
        "SERENA_USAGE_REPORTING": "false",
        "HOME": f"{here}/home",
        "SERENA_HOME": f"{here}/home/serena",
        "PATH": f"{os.environ['PATH']}:{here}/serena/bin",
    }
    server = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for mode in ("manual", "graph_trimmed_warm", "serena_trimmed_warm", "graph_warm", "serena_warm"):
        planned = mode if "trimmed" in mode else mode.replace("_warm", "_trimmed_warm")
        for group in (SCENARIOS[start::3] for start in range(3)):
            server.calls = [call for scenario in group for call in scenario["modes"][planned]["calls"]]
            server.calls = json.loads(compact(server.calls).replace("{repo}", str(here / "repo")))
            server.requests = []
            run = recorded(mode, group[0]["question"], f"http://127.0.0.1:{server.server_port}/v1")
            errors = {
                name: f"{run['context_proxy'] / sum(tokens_in(r, count) for r in server.requests) - 1:+.1%}"
                for name, count in counters.items()
            }
            print(
                f"{mode}: {run['tool_calls']} calls, {run['tool_errors']} failed, {run['context_proxy']:,}",
                errors,
                flush=True,
            )
