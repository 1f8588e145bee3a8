"""What surrounds deciding: notifications, the theme, shortcuts, the workers page and the account pages."""

import re
import subprocess

from playwright.sync_api import expect

from tests.support.people import PASSWORD
from tests.support.repos import git
from tests.support.scenes import acts, writes
from tests.support.server import TOKEN, clean_environment

# A headless browser has no desktop, and its page never loses the focus.
RECORD_NOTIFICATIONS = """
window.shown = [];
window.Notification = class extends Notification {
  constructor(title, options) { super(title, options); shown.push(this.body); }
};
document.hasFocus = () => false;
"""


def test_a_desktop_notification_comes_only_once_asked_for(server, project, tabs):
    page = tabs.open(server, "/inbox", permissions=["notifications"])
    page.evaluate(RECORD_NOTIFICATIONS + ";0")
    server.submit(project, "Unannounced", pipeline="solo")
    expect(page.get_by_role("link", name="Unannounced")).to_be_visible()

    page.get_by_label("Desktop notifications").check()
    page.wait_for_function("() => localStorage.notify")
    server.submit(project, "Announced", pipeline="solo")

    page.wait_for_function("() => shown.length")
    assert page.evaluate("shown") == ["Announced"]
    page.reload()
    expect(page.get_by_label("Desktop notifications")).to_be_checked()


def test_the_copied_command_checks_the_tasks_commit_out(server, project, repo, tabs, tmp_path):
    task = server.settle(server.submit(project, pipeline="solo", body=writes({"new.txt": "new\n"})))
    page = tabs.open(server, f"/tasks/{task['id']}", permissions=["clipboard-read"])
    page.get_by_role("button", name="Copy the checkout command").click()
    command = page.evaluate("navigator.clipboard.readText()")

    env = clean_environment(home := tmp_path / "laptop")
    (home / ".netrc").write_text(f"machine 127.0.0.1 login admin password {TOKEN}\n")
    subprocess.run(command, shell=True, cwd=repo, env=env, check=True)

    assert git(repo, "rev-parse", "HEAD").strip() == task["revision"] and TOKEN not in command


def test_the_theme_is_kept_and_shortcuts_are_listed_and_work(server, project, tabs):
    page = tabs.open(server, f"/projects/{project}", color_scheme="light")
    page.get_by_title("Switch between light and dark").click()
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Go to what needs you")
    page.keyboard.press("Escape")

    page.keyboard.press("i")

    expect(page.get_by_role("heading", level=1)).to_have_text("Needs you")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_the_workers_page_follows_the_slots_and_says_what_a_backend_lacks(server, project, tabs):
    page = tabs.open(server, "/workers")
    expect(page.locator(".backend", has_text="claude-code")).to_contain_text(re.compile("Not ready.*Install"))
    expect(page.get_by_text("Files confined")).to_contain_text("Yes")

    task = server.submit(project, pipeline="solo", body=acts(implementer="hang()"))
    expect(page.locator(".slots")).to_contain_text("1 of 8 slots busy")
    server.act(task, "cancel")
    expect(page.locator(".slots")).to_contain_text("0 of 8 slots busy")


def test_somebody_is_invited_given_a_role_makes_a_token_and_is_disabled(server, project, tabs):
    admin = tabs.open(server, "/admin/people")
    admin.on("dialog", lambda dialog: dialog.accept())
    admin.get_by_label(re.compile(r"^\s*Name\s*They")).fill("newcomer")
    admin.get_by_role("button", name="Make an invitation").click()
    own = tabs.open(server, admin.locator(".once code").text_content(), token=None)
    own.get_by_label("New password").fill(PASSWORD)
    own.get_by_role("button", name="Set the password and sign in").click()

    admin.goto(f"{server.url}/projects/{project}/members")
    admin.get_by_label("Name").fill("newcomer")
    admin.get_by_role("button", name="Add to the project").click()
    expect(admin.locator(".entries")).to_contain_text("newcomer")
    own.goto(f"{server.url}/account")
    own.get_by_label("What it is for").fill("Scripts")
    own.get_by_role("button", name="Make a token").click()
    bearer = {"Authorization": f"Bearer {own.locator('.once code').text_content()}"}
    assert server.http.get(f"/projects/{project}", headers=bearer).status_code == 200

    admin.goto(f"{server.url}/admin/people")
    (row := admin.locator("[data-person=newcomer]")).get_by_text("Manage").click()
    row.get_by_role("button", name="Disable").click()

    expect(own.get_by_role("heading", level=1)).to_have_text("Sign in to Control Tower")
    assert server.http.get(f"/projects/{project}", headers=bearer).status_code == 401
