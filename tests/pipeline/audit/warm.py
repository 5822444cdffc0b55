"""Runs stages in forks of one Python that has loaded the libraries, which saves each stage seconds of imports.

A stage still starts from the project's own code, with its own folder, environment and streams.
"""

import json
import os
import runpy
import socket
import socketserver
import sys
import threading
import traceback


def hand_over(address):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"!"], [0, 1, 2])
        server.sendall(json.dumps([os.getcwd(), dict(os.environ), sys.orig_argv]).encode() + b"\n")  # noqa: PTH109
        os._exit((server.recv(1) or b"\1")[0])


class Stage(socketserver.StreamRequestHandler):
    def handle(self):
        import sitecustomize

        for number, stream in enumerate(socket.recv_fds(self.connection, 1, 3)[1]):
            os.dup2(stream, number)
        folder, environment, sys.orig_argv = json.loads(self.rfile.readline())
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv, sys.path[0], code = sys.orig_argv[2:], folder, 0
        save = sitecustomize.audit()
        try:
            runpy.run_module("stages.harness", run_name="__main__")
        except SystemExit as end:
            code = end.code or 0
        except Exception:
            code = traceback.print_exc() or 1
        save()
        sys.stdout.flush()
        self.wfile.write(bytes([code]))


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    pass


if __name__ == "__main__":
    import gc

    import llmlingua  # noqa: F401
    import math_verify  # noqa: F401
    import scipy.optimize  # noqa: F401

    import ctrlcot.pruning.classifier
    import ctrlcot.report.figures
    import ctrlcot.training.lora  # noqa: F401

    for name in [name for name in sys.modules if name.partition(".")[0] == "ctrlcot"]:
        del sys.modules[name]
    gc.freeze()
    server = Server(sys.argv[1], Stage)
    print(flush=True)
    # The tests hold the other end of standard input, so this ends with them.
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    server.serve_forever()
