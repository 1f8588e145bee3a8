"""The only code that writes to the user's repository. The target only ever fast-forwards."""

import shutil
from pathlib import Path

from controltower.git.command import GitError
from controltower.git.mirror import Mirror
from controltower.git.source import Source

_LANDING_REF = "refs/landing"
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")


def move_target(source: Source, mirror: Mirror, branch: str, old: str, commit: str) -> None:
    """Raises GitError, having changed nothing that a person can see, if the branch cannot be moved safely."""
    mirror.set_ref(_LANDING_REF, commit)
    ref = f"refs/heads/{branch}"
    # A fast-forward would also succeed from an older commit, and so undo a person's reset.
    if source.tip(branch) not in (None, old):
        raise GitError(f"{branch} has just moved.")
    if source.path is None:
        _push(source, mirror, ref)
        return
    facts = source.git("rev-parse", "--is-bare-repository", "--git-common-dir", cwd=source.path)
    bare, common = facts.text.split("\n", 1)
    _copy_large_files(mirror, source.path / common)
    checkout = _checkout_of(source, ref)
    if checkout:
        _fast_forward(source, mirror, checkout, ref, commit)
    elif bare == "true":
        _push(source, mirror, ref)  # so that the repository's own hooks have their say
    else:
        try:
            # Git refuses this if the branch is being rebased or bisected, or was checked out just now.
            source.git(*_FETCH, str(mirror.path), f"{_LANDING_REF}:{ref}", cwd=source.path)
        except GitError as error:
            raise GitError(
                f"{branch} is in use, as in a rebase. Finish that, then retry. git said: {error}"
            ) from None


def push_proposal(source: Source, mirror: Mirror, branch: str, commit: str, replaces: str | None) -> None:
    """Pushes a pull request's own branch, unless that has moved from `replaces`."""
    ref = f"refs/heads/{branch}"
    mirror.set_ref(_LANDING_REF, commit)
    _push(source, mirror, ref, f"--force-with-lease={ref}:{replaces or ''}")


def _push(source: Source, mirror: Mirror, ref: str, *options: str) -> None:
    try:
        if source.path is None and any(_large_files(mirror)):
            source.git("lfs", "push", source.location, _LANDING_REF, git_dir=mirror.path)
        source.git(
            "push",
            *("--quiet", "--no-signed", "--no-follow-tags", "--recurse-submodules=no", *options),
            *(source.location, f"{_LANDING_REF}:{ref}"),
            git_dir=mirror.path,
        )
    except GitError as error:
        raise GitError(f"{source.shown} refused the push:\n{error}") from None


def _checkout_of(source: Source, ref: str) -> Path | None:
    listing = source.git("worktree", "list", "--porcelain", "-z", cwd=source.path).raw.decode(
        errors="replace"
    )
    for worktree in listing.split("\0\0"):
        first, *details = worktree.split("\0")
        if f"branch {ref}" in details:
            return Path(first.removeprefix("worktree "))
    return None


def _fast_forward(source: Source, mirror: Mirror, checkout: Path, ref: str, commit: str) -> None:
    if not checkout.is_dir():
        raise GitError(
            f"{ref} is checked out in {checkout}, which is gone. Run `git worktree prune`, then retry."
        )
    source.git(*_FETCH, str(mirror.path), _LANDING_REF, cwd=checkout)
    branch = ref.removeprefix("refs/heads/")
    try:
        if source.tip(branch) is None:
            # With no commit to compare against, git would overwrite ignored files.
            in_the_way = [path for path in mirror.paths(commit) if _is_taken(checkout, path)]
            if in_the_way:
                raise GitError(f"These files would be overwritten: {', '.join(in_the_way[:50])}")
        elif back := _deleted_by_hand(source, checkout, commit):
            raise GitError(f"These files, which you deleted, would come back: {', '.join(back[:50])}")
        if source.git("symbolic-ref", "--quiet", "HEAD", cwd=checkout, allow=(0, 1)).text != ref:
            raise GitError("Another branch was checked out just now.")
        source.git(
            *("-c", f"branch.{branch}.mergeOptions=", "-c", "submodule.recurse=false"),
            *("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash"),
            *("--no-verify-signatures", commit),
            cwd=checkout,
        )
    except GitError as error:
        message = f"Landing would disturb your work in {checkout}, so nothing was touched."
        raise GitError(f"{message} Commit, move or finish it, then retry.\n{error}") from None


def _deleted_by_hand(source: Source, checkout: Path, commit: str) -> list[str]:
    """Git's merge does not count a missing file as an edit."""
    missing = set(source.git("ls-files", "--deleted", "-z", cwd=checkout).fields)
    written = ("diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", "HEAD", commit)
    return sorted(missing and missing & set(source.git(*written, cwd=checkout).fields))


def _is_taken(checkout: Path, name: str) -> bool:
    path = checkout / name
    folders = [checkout / parent for parent in Path(name).parents]
    return path.is_symlink() or path.exists() or any(each.exists() and not each.is_dir() for each in folders)


def _large_files(mirror: Mirror) -> list[Path]:
    return list(mirror.path.glob("lfs/objects/*/*/*"))


def _copy_large_files(mirror: Mirror, git_dir: Path) -> None:
    """A checkout needs the LFS objects that the change points at."""
    for stored in _large_files(mirror):
        copy = git_dir / stored.relative_to(mirror.path)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.copyfile(stored, copy.with_suffix(".part"))).rename(copy)
