"""Where credentials are kept, and how to take them out of package managers' settings."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

IN_HOME = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".git-credentials", ".pgpass"),
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".pypirc", ".pip", ".gem/credentials", ".m2/settings.xml"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gradle/gradle.properties", ".vault-token"),
    *(".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".terraform.d", ".password-store"),
    *(".config/gh", ".config/gcloud", ".config/git/credentials", ".config/pip", ".config/uv"),
    *(".config/anthropic", ".config/cursor", ".config/google-chrome", ".config/chromium", ".mozilla"),
    *(".local/share/keyrings", ".local/share/uv/credentials", ".cache/huggingface/token"),
    *(".bash_history", ".zsh_history", ".bashrc", ".zshrc", ".profile", "Library/Keychains"),
)
NAMED_BY = (
    *("SSH_AUTH_SOCK", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "AWS_SHARED_CREDENTIALS_FILE"),
    *("AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_SETTING = re.compile(
    r"^[^=\n]*(?:_auth|token|password|secret|username|client[-_]cert|\bkey(?:file)?\b)[^=\n]*=.*\n?",
    re.IGNORECASE | re.MULTILINE,
)


def without_login(text: str) -> str:
    return _URL_LOGIN.sub("", text)


def without_credentials(settings: str) -> str:
    return _SECRET_SETTING.sub("", without_login(settings))


def credential_paths(environ: Mapping[str, str], home: Path) -> list[Path]:
    paths = [home / name for name in IN_HOME]
    paths += [Path(".env").absolute(), *_private_files("/etc")]
    if cargo := environ.get("CARGO_HOME"):
        paths += [Path(cargo, "credentials"), Path(cargo, "credentials.toml")]
    paths += [Path(environ[name]).expanduser() for name in NAMED_BY if environ.get(name)]
    for name in ("/etc/pip.conf", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/etc/environment"):
        if (text := read_settings(Path(name))) != without_credentials(text):
            paths.append(Path(name))
    return [Path(os.path.realpath(path)) for path in paths]


def read_settings(path: Path) -> str:
    return path.read_text(errors="replace") if os.path.isfile(path) and os.access(path, os.R_OK) else ""


def _private_files(folder: str) -> Iterator[Path]:
    """What the worker can read but not everyone can: for root, /etc/shadow and the host's keys."""
    for entry in os.scandir(folder):
        if entry.is_symlink() or not os.access(entry.path, os.R_OK):
            continue
        status = entry.stat()
        if not status.st_mode & stat.S_IROTH:
            if status.st_size:
                yield Path(entry.path)
        elif entry.is_dir():
            yield from _private_files(entry.path)
