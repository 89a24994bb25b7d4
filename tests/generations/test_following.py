"""What a generation that has just taken over says about the edge."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from herdr_mcp.core.settings import Settings
from herdr_mcp.net.identity import DeviceKey, Enrolment, save_enrolment
from herdr_mcp.ops.cloudflare.bundle import BUILD_HEADER


class OldWorker(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header(BUILD_HEADER, "an earlier build")
        self.end_headers()
        self.wfile.write(json.dumps({"ok": True, "service": "herdr-mcp-edge", "version": "0.0.1"}).encode())


def test_an_outdated_worker_is_reported_and_an_unreachable_one_is_only_a_note(home):
    def notes():
        return json.loads(home.run("generation", "follow").stdout)["notes"]

    with HTTPServer(("127.0.0.1", 0), OldWorker) as worker:
        threading.Thread(target=worker.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{worker.server_port}"
        save_enrolment(
            Settings(home=home.config), Enrolment(origin=origin, key=DeviceKey.generate(), name="me")
        )
        outdated = notes()
        worker.shutdown()
    assert outdated == [f"The Worker at {origin} runs an older release. Run `herdr-mcp worker update`."]
    (unreachable,) = notes()
    assert "could not be asked" in unreachable
