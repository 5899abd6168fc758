"""The probe's median times beside curl's, taken in turn from loopback servers in another process."""

import gzip
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from spanbench_collector.drivers.probe.fetch import Fetcher
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_core.vocabulary import http as h
from support.gate import Page, chunked, curl, serve, server_tls, slow_body

SAMPLES = 100


def host(ca_file, pipe):
    text = random.Random(1).randbytes(25_000).hex().encode()
    with serve() as plain, serve(server_tls(ca_file)) as secure:
        plain.pages = secure.pages = {
            "/plain": Page(text, delay_s=0.02),
            "/instant": Page(),
            "/large": Page(text * 100, delay_s=0.02),
            "/chunked": chunked(lambda: [text[:5000]] * 10, pause_s=0.002),
            "/gzip": Page(gzip.compress(text), delay_s=0.02, headers={"Content-Encoding": "gzip"}),
            "/slow": slow_body(50_000, pause_s=0.1),
        }
        pipe.send((plain.url, secure.url))
        pipe.recv()


def compare(name, request, *curl_options):
    fetcher = Fetcher(Prepared(request), 30, "ab" * 16)
    ours, theirs = [], []
    for _ in range(SAMPLES):
        sample = fetcher.fetch("sample").span.attributes
        ours.append((sample[h.TTFB_MS], sample[h.TOTAL_MS], sample[h.SIZE_BYTES]))
        theirs.append(curl(request.url, *curl_options))
        assert ours[-1][2] == theirs[-1][2], (ours[-1], theirs[-1])
    for index, metric in enumerate(("TTFB", "total")):
        mine, peer = (statistics.median(row[index] for row in rows) for rows in (ours, theirs))
        print(f"| {name}, {metric} | {mine:.2f} ms | {peer:.2f} ms | {mine / peer:.2f}× |", flush=True)


def main():
    os.environ["no_proxy"] = "*"
    with tempfile.TemporaryDirectory() as folder:
        ca_file, (pipe, far_end) = Path(folder) / "ca.pem", multiprocessing.Pipe()
        server = multiprocessing.Process(target=host, args=(ca_file, far_end), daemon=True)
        server.start()
        plain, secure = pipe.recv()
        print("| reply | spanbench | curl | ratio |\n|---|--:|--:|--:|")
        compare("1 kB at once", Request(f"{plain}instant"))
        compare("50 kB after 20 ms", Request(f"{plain}plain"))
        # curl counts starting its TLS library in its first transfer, and the probe leaves set-up out.
        tls = Request(f"{secure}plain", cacert=ca_file)
        twice = ["--no-sessionid", "--header", "Connection: close", tls.url]
        compare("over TLS, curl's first connection", tls, "--cacert", ca_file)
        compare("over TLS, curl's second connection", tls, "--cacert", ca_file, *twice)
        compare("gzip", Request(f"{plain}gzip", compressed=True), "--compressed")
        compare("chunked", Request(f"{plain}chunked"))
        compare("slow body", Request(f"{plain}slow"))
        compare("5 MB", Request(f"{plain}large"))
        pipe.send("done")
        server.join()


if __name__ == "__main__":
    main()
