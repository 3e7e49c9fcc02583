"""A real nginx on loopback, which speaks TLS and hands a path prefix to the inbox, as docs/scheduled.md has it."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "scheduled.md"
CONFIG = """\
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log access.log;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        {location}
    }}
}}
"""


def find_nginx():
    return shutil.which("openssl") and shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def nginx(folder, port, inbox_url):
    folder.mkdir()
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -days 1"
    subprocess.run(
        [*certify.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=folder, check=True, capture_output=True
    )
    location = re.search(r"location /approvals/ \{.*?\}", MANUAL.read_text(), re.DOTALL)[0]
    location = location.replace("http://127.0.0.1:8766", inbox_url)
    (folder / "nginx.conf").write_text(CONFIG.format(port=port, location=location))
    process = subprocess.Popen([find_nginx(), "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    try:
        while process.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.02)
        assert process.poll() is None, "nginx did not start"
        yield
    finally:
        process.kill()
        process.wait()
