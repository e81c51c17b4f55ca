"""A fake Hugging Face Hub on loopback, with the routes that the real client uses to upload and download."""

import base64
import hashlib
import json
import os
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

USER_NAME = "teacher"
WRITE_TOKEN, READ_TOKEN = "hf_write", "hf_read"
OTHER_USER_TOKEN = "hf_other_user"  # valid, but without access to private or gated repositories
UNSCOPED_TOKEN = "hf_unscoped"  # a fine-grained token with no permissions
REPO_ID_PATTERN = r"(?P<repo_id>[^/]+/[^/]+?)"
API_PREFIX = rf"/api/(?P<repo_type>model|space)s/{REPO_ID_PATTERN}"
WEB_PREFIX = rf"/(?:(?P<repo_type>space)s/)?{REPO_ID_PATTERN}"


@dataclass
class Repository:
    """A repository's state. `files` maps each path to its bytes. If `gated`, only the listing is public."""

    private: bool
    files: dict = field(default_factory=dict)
    commit_count: int = 0
    gated: bool = False

    @property
    def commit_hash(self):
        return hashlib.sha1(repr((id(self), self.commit_count)).encode()).hexdigest()

    def write_files(self, directory):
        for name, data in self.files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(data)
        return directory


class FakeHub(ThreadingHTTPServer):
    """The server, which starts on construction.

    Attributes:
        url: The value for HF_ENDPOINT.
        models: The model repositories by id.
        spaces: The Space repositories by id.
        lfs_objects: The uploaded LFS objects by SHA-256.
        received_data: The path, headers and body of every request, and the decoded content of every committed file.
        failure_mode: "storage_full" rejects commits, and "unreachable" closes each connection without a response.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models, self.spaces, self.lfs_objects, self.received_data = {}, {}, {}, []
        self.failure_mode = None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def build_environment(self, hf_home):
        """Return the environment variables of a process that uses this Hub, with its cache in `hf_home`."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))}
        return inherited | {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(hf_home),
            "HF_TOKEN": WRITE_TOKEN,
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
        }


class RequestHandler(BaseHTTPRequestHandler):
    def dispatch_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received_data += [unquote(self.path).encode(), str(self.headers).encode(), self.body]
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.can_read = self.token in (WRITE_TOKEN, READ_TOKEN)
        path = unquote(urlsplit(self.path).path)
        if self.server.failure_mode == "unreachable":
            return None
        if self.command == "PUT":
            self.server.lfs_objects[path.rpartition("/")[2]] = self.body
            return self.send_content({})
        if self.token == UNSCOPED_TOKEN:
            return self.send_content({"error": "This token has no permissions"}, 403)
        if self.token not in ("", WRITE_TOKEN, READ_TOKEN, OTHER_USER_TOKEN):
            message = "Invalid credentials in Authorization header"
            return self.send_content({"error": message}, 401, {"X-Error-Message": message})
        if self.command == "POST" and self.token != WRITE_TOKEN:
            return self.send_content({"error": "This token may not write"}, 403 if self.token else 401)
        if path == "/api/repos/create":
            return self.create_repository(json.loads(self.body))
        if path == "/api/validate-yaml":
            return self.send_content({})
        for pattern, route_handler in ROUTES.items():
            if match := re.fullmatch(pattern, path):
                path_parameters = match.groupdict()
                self.repo_id = path_parameters.pop("repo_id")
                repository = self.get_repositories(path_parameters.pop("repo_type")).get(self.repo_id)
                if repository is None or (repository.private and not self.can_read):
                    return self.send_error_code("RepoNotFound", 404 if self.token else 401)
                return route_handler(self, repository, **path_parameters)
        return self.send_error_code("EntryNotFound", 404)

    do_GET = do_HEAD = do_POST = do_PUT = dispatch_request

    def log_message(self, *_):
        pass

    def get_repositories(self, repo_type):
        return self.server.spaces if repo_type == "space" else self.server.models

    def send_content(self, content, status=200, headers=()):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for key, value in {"Content-Length": len(data), "Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def send_error_code(self, error_code, status, headers=()):
        self.send_content({"error": error_code}, status, {"X-Error-Code": error_code, **dict(headers)})

    def create_repository(self, payload):
        repo_id = f"{payload.get('organization') or USER_NAME}/{payload['name']}"
        repositories = self.get_repositories(payload.get("type"))
        status = 409 if repo_id in repositories else 200
        private = bool(payload.get("private")) or payload.get("visibility") == "private"
        repositories.setdefault(repo_id, Repository(private))
        url_prefix = "spaces/" if payload.get("type") == "space" else ""
        self.send_content({"url": f"{self.server.url}/{url_prefix}{repo_id}"}, status)

    def send_repository_info(self, repository):
        siblings = [{"rfilename": name} for name in repository.files]
        self.send_content(
            {"id": self.repo_id, "sha": repository.commit_hash, "private": repository.private, "siblings": siblings}
        )

    def send_file_list(self, repository):
        self.send_content(
            [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in repository.files.items()
            ]
        )

    def send_file(self, repository, file_name):
        if repository.gated and not self.can_read:
            return self.send_error_code("GatedRepo", 403 if self.token else 401)
        headers = {"X-Repo-Commit": repository.commit_hash}
        if (data := repository.files.get(file_name)) is None:
            return self.send_error_code("EntryNotFound", 404, headers)
        return self.send_content(data, headers=headers | {"ETag": f'"{hashlib.sha1(data).hexdigest()}"'})

    def send_upload_modes(self, _):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith((".safetensors", ".whl")) else "regular" for path in paths}
        files = [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]
        self.send_content({"files": files})

    def send_lfs_upload_urls(self, _):
        objects = [
            lfs_object | {"actions": {"upload": {"href": f"{self.server.url}/{lfs_object['oid']}"}}}
            for lfs_object in json.loads(self.body)["objects"]
        ]
        self.send_content({"objects": objects})

    def apply_commit(self, repository):
        if self.server.failure_mode == "storage_full":
            return self.send_content({"error": "Storage limit reached"}, 400)
        for operation in map(json.loads, self.body.splitlines()):
            value = operation["value"]
            if operation["key"] == "file":
                repository.files[value["path"]] = base64.b64decode(value["content"])
                self.server.received_data.append(repository.files[value["path"]])
            elif operation["key"] == "lfsFile":
                repository.files[value["path"]] = self.server.lfs_objects[value["oid"]]
            elif operation["key"] == "deletedFile":
                del repository.files[value["path"]]
        repository.commit_count += 1
        commit_url = f"{self.server.url}/{self.repo_id}/commit/{repository.commit_hash}"
        return self.send_content({"commitOid": repository.commit_hash, "commitUrl": commit_url})


ROUTES = {
    rf"{API_PREFIX}(?:/revision/[^/]+)?": RequestHandler.send_repository_info,
    rf"{API_PREFIX}/tree/[^/]+": RequestHandler.send_file_list,
    rf"{API_PREFIX}/preupload/main": RequestHandler.send_upload_modes,
    rf"{API_PREFIX}/commit/main": RequestHandler.apply_commit,
    rf"{WEB_PREFIX}\.git/info/lfs/objects/batch": RequestHandler.send_lfs_upload_urls,
    rf"{WEB_PREFIX}/resolve/[^/]+/(?P<file_name>.+)": RequestHandler.send_file,
}
