"""The inbox of a project, as a real process."""

import re

import httpx2


class Served:
    def __init__(self, folder, *flags, port=0):
        self.folder = folder
        self.process = folder.spawn("-m", "notebook_agent", "inbox", "--port", str(port), *flags)
        self.url = re.search(r"http://\S+", self.process.stdout.readline())[0]
        self.http = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)
        self.tokens = {}

    def add(self, name):
        self.tokens[name] = self.folder.cli(f"reviewers add {name}").output.split("#token=")[1].strip()
        return f"{self.url}/#token={self.tokens[name]}"

    def call(self, method, path, who="ann", **more):
        if who and who not in self.tokens:
            self.add(who)
        headers = ({"Authorization": f"Bearer {self.tokens[who]}"} if who else {}) | more.pop("headers", {})
        return self.http.request(method, path, headers=headers, **more)

    def requests(self):
        return self.call("GET", "/inbox/requests").json()

    def decide(self, request, who="ann", **body):
        return self.call("POST", f"/inbox/requests/{request}", who, json={"action": "approve"} | body)

    def stop(self):
        """Returns all that it printed."""
        self.http.close()
        self.process.kill()
        return self.process.communicate()[0]
