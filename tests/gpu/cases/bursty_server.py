"""An HTTP server whose GPU idles because nobody is asking. Its own client sends bursts over loopback."""

import http.server
import queue
import subprocess
import sys
import threading

import torch

CLIENT = """
import random, sys, time, urllib.request
random.seed(1)
for burst in range(8):
    time.sleep(random.uniform(0.1, 0.5))
    for _ in range(random.randint(2, 10)):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://127.0.0.1:" + sys.argv[1]).read()
"""

model = torch.nn.Sequential(*[torch.nn.Linear(8192, 8192, device="cuda", dtype=torch.bfloat16) for _ in range(8)])
batch = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
requests = queue.Queue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        reply = queue.Queue()
        requests.put(reply)
        answer = reply.get()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(answer).encode())

    def log_message(self, *_):
        pass


def drive(port):
    subprocess.run([sys.executable, "-c", CLIENT, str(port)], check=False)
    requests.put(None)


with torch.no_grad():
    model(batch).sum().item()
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    threading.Thread(target=drive, args=(server.server_port,), daemon=True).start()
    while reply := requests.get():
        reply.put(model(batch).sum().item())
