"""The board, the inbox and the task page, as people use them."""

import base64
import re

from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.people import add_person
from tests.support.repos import commit
from tests.support.scenes import acts, briefs, writes
from tests.support.server import eventually

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def card(page, task):
    return page.locator(f"[data-task='{task['id']}']")


def test_the_inbox_is_a_phones_home_and_settles_each_kind_in_place(server, project, tabs):
    person = add_person(server, project, "approver")
    asking = acts(
        implementer="if not told('Teal'): return {'question': 'Which colour?'}\nwrite('colour', 'teal')"
    )
    question = server.settle(server.submit(project, "Paint", pipeline="solo", body=asking))
    planned = server.settle(server.submit(project, "Plan it"))

    page = tabs.open(server, token=person.token, **PHONE)
    expect(page.locator("[data-title]")).to_have_text(["Paint", "Plan it"])
    expect(page).to_have_title(re.compile(r"^\(2\) "))
    card(page, question).get_by_label("Message").fill("Teal")
    card(page, question).get_by_role("button", name="Answer").click()
    card(page, planned).get_by_role("button", name="Approve plan").click()
    for task in (question, planned):
        card(page, task).get_by_role("button", name="Approve and merge").click()
        assert server.until(task, lambda now: now["state"] == "done")["approval"]["by"] == person.name
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    expect(page).to_have_title("Needs you · Control Tower")


def test_several_are_approved_at_once_but_a_tick_does_not_outlive_its_revision(server, project, tabs):
    first, second, changed = (
        server.settle(server.submit(project, f"Task {n}", pipeline="solo")) for n in range(3)
    )
    page = tabs.open(server, f"/projects/{project}")
    for task in (first, second, changed):
        card(page, task).get_by_role("checkbox").check()
    server.act(changed, "request-changes", message="Again")
    expect(card(page, changed)).to_contain_text(re.compile("Ready to merge.*Round 2", re.DOTALL))

    page.get_by_role("button", name="Approve selected").click()

    expect(page.locator("#column-done [data-task]")).to_have_count(2)
    assert server.task(changed)["state"] == "merge_approval"


def test_the_backlog_is_searched_edited_and_reordered(server, project, tabs):
    one, two, three = (server.submit(project, name, start=False) for name in ("One", "Two", "Three"))
    page = tabs.open(server, f"/projects/{project}")
    titles = page.locator("#column-backlog [data-title]")

    card(page, three).get_by_title("Move to the top").click()
    expect(titles).to_have_text(["Three", "One", "Two"])
    card(page, two).drag_to(card(page, one))
    expect(titles).to_have_text(["Three", "Two", "One"])
    page.keyboard.press("j")
    page.keyboard.press("e")
    page.get_by_label("What should be done?").fill("仕様を書く")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("仕様を書く #")
    page.keyboard.press("b")
    page.get_by_role("searchbox").fill("仕様")
    page.keyboard.press("Enter")
    expect(titles).to_have_text(["仕様を書く"])


def test_a_waiting_card_shows_its_tools_without_a_hover(server, project, tabs):
    first = server.submit(project, start=False)
    waiting = server.submit(project, depends_on=[first["id"]])
    page = tabs.open(server, f"/projects/{project}")
    expect(card(page, waiting).locator(".quiet-tools")).to_have_css("opacity", "1")


def test_a_request_takes_images_and_enter_while_composing_submits_nothing(server, project, tabs):
    page = tabs.open(server, f"/projects/{project}")
    page.keyboard.press("c")
    title = page.get_by_label("What should be done?")
    keys = page.context.new_cdp_session(page)
    keys.send("Input.imeSetComposition", {"text": "しよう", "selectionStart": 3, "selectionEnd": 3})
    page.keyboard.press("Enter")
    keys.send("Input.insertText", {"text": "仕様"})
    expect(title).to_have_value(re.compile("仕様"))
    title.fill("仕様")

    page.get_by_label("Images").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": PIXEL})
    page.get_by_role("button", name="Save to the backlog").click()

    page.get_by_role("link", name="仕様").click()
    page.wait_for_function("() => document.querySelector('#request img')?.naturalWidth === 1")
    assert [task["state"] for task in server.everything(f"/projects/{project}/tasks")] == ["backlog"]


def test_line_comments_reach_the_implementer_and_the_next_look_shows_only_the_news(server, project, tabs):
    body = acts(
        implementer="write('app.txt', 'one\\n2\\nthree\\n')\nif round > 1: write('extra.txt', 'new\\n')",
        reviewer="return {'findings': [finding('low', file='app.txt', line=2, actual='A digit.')]}",
    )
    task = server.settle(server.submit(project, pipeline="quick", body=body), "merge_approval")
    page = tabs.open(server, f"/tasks/{task['id']}")
    expect(page.locator(".code .added + .notes")).to_contain_text("A digit.")

    page.locator(".code .added [data-side=new]").click()
    page.get_by_role("textbox", name="Comment").fill("Spell it out")
    page.get_by_role("button", name="Save comment").click()
    expect(page.locator("#pending")).to_contain_text("1 line comment")
    page.get_by_role("button", name="Request changes").click()

    expect(page.locator(".file")).to_have_count(2)
    assert (
        "On `app.txt`, line 2:\n\n    2\n\nSpell it out" in briefs(server, task, "implementer")[1]["feedback"]
    )
    page.get_by_role("button", name="Since my last look").click()
    expect(page.locator(".code .added")).to_have_text([re.compile("new")])
    expect(page.locator("#pending")).to_be_empty()
    assert "/looks" not in str(server.everything(f"/projects/{project}/audit"))


def test_a_plan_is_edited_a_finding_waived_and_the_result_reverted(server, project_with, repo, tabs):
    body = acts(reviewer="return {'findings': [finding(actual='Too slow.')]}")
    task = server.settle(server.submit(project_with(max_rounds=1), body=body), "plan_approval")
    page = tabs.open(server, f"/tasks/{task['id']}")
    page.on("dialog", lambda dialog: dialog.accept())

    page.get_by_role("link", name="Edit plan").click()
    page.get_by_role("button", name="Add a step").click()
    page.keyboard.type("Document it")
    page.get_by_label("After steps").last.fill("S9")
    page.get_by_role("button", name="Save plan").click()
    expect(page.get_by_role("alert")).to_contain_text("S9")
    page.get_by_label("After steps").last.fill("S1")
    page.get_by_role("button", name="Save plan").click()
    expect(page.locator(".graph .node")).to_have_text(["Do it", "Document it"])
    page.get_by_role("button", name="Approve plan").click()

    page.locator("[data-finding] summary").click()
    page.get_by_label("Why is this acceptable?").fill("It runs once a day.")
    page.get_by_role("button", name="Waive").click()
    page.get_by_role("button", name="Approve and merge").click()
    eventually(lambda: (repo / "S2.txt").exists())
    page.get_by_role("button", name="Revert").click()
    expect(page.locator("#task-head")).to_contain_text(re.compile("Revert.*Landed", re.DOTALL))
    assert not (repo / "S2.txt").exists()


def test_saving_the_settings_form_changes_only_what_was_changed(server, project_with, tabs):
    project = project_with(network=["example.com"], task_budget_usd=1234567.25, copy_files=[".env"])
    before = server.call("GET", f"/projects/{project}")["settings"]
    page = tabs.open(server, f"/projects/{project}/settings")
    page.get_by_label("Rounds").fill("0")
    page.get_by_role("button", name="Save settings").click()
    expect(page.get_by_role("alert")).to_contain_text("max_rounds")
    page.get_by_label("Rounds").fill("5")
    page.get_by_label("A person approves each plan").uncheck()
    page.get_by_role("button", name="Save settings").click()
    expect(page.locator("#toast")).to_have_text("Saved")
    assert server.call("GET", f"/projects/{project}")["settings"] == before | {
        "max_rounds": 5,
        "approve_plan": False,
    }


def test_a_viewer_gets_no_button_and_a_member_cannot_approve(server, project, tabs):
    task = server.settle(server.submit(project, pipeline="solo"))
    viewer, member = (
        tabs.open(server, f"/tasks/{task['id']}", add_person(server, project, role).token)
        for role in ("viewer", "member")
    )
    expect(viewer.locator("#decision")).to_be_hidden()
    expect(member.locator("#task-buttons > button")).to_have_text(["Request changes"])
    forged = member.request.post(
        f"{server.url}/tasks/{task['id']}/act", form={"do": "approve", "revision": task["revision"]}
    )
    assert forged.status == 403


def test_text_from_anywhere_stays_text(server, project, tabs):
    trap = "<img src=x onerror=alert(1)><hx-partial hx-target=body>gone</hx-partial>"
    markdown = f"{trap} ![remote](http://127.0.0.1:9/a.png) [link](javascript:alert(1))"
    name = "<img src=x>'\".txt"
    body = acts(
        planner=f"print({trap!r}); return {{'summary': {markdown!r}, 'criteria': [{{'id': {trap!r}, 'text': {trap!r}}}]}}",
        implementer=f"write({name!r}, {trap!r})",
        reviewer=f"return {{'summary': {trap!r}, 'findings': [finding('low', file={name!r}, line=1, actual={trap!r})]}}",
    )
    task = server.submit(project, trap, body=body)
    pages = [
        tabs.open(server, path)
        for path in (f"/projects/{project}", "/inbox?shown=500", f"/tasks/{task['id']}")
    ]
    server.settle(server.approve(server.settle(task, "plan_approval")), "merge_approval")
    pages[-1].locator(".file").scroll_into_view_if_needed()
    expect(pages[-1].locator(".code .added")).to_contain_text(trap)
    for page in pages:
        expect(page.get_by_text(trap).first).to_be_visible()
        assert page.locator("main :is(img, hx-partial, a[href^=javascript])").count() == 0


def test_a_huge_diff_lists_its_files_and_loads_them_on_demand(server, project, tabs):
    body = acts(
        implementer="for n in range(5000): write(f'src/{n // 100}/{n}.txt', f'file {n}\\n')\nwrite('big.lock', 'line of a lock file\\n' * 1_000_000)"
    )
    task = server.settle(server.submit(project, pipeline="solo", body=body), "merge_approval")
    page = tabs.open(server, f"/tasks/{task['id']}")
    expect(page.locator(".tree a")).to_have_count(5001)

    page.locator(".tree a", has_text="big.lock").click()

    expect(page.locator("[data-path='big.lock']")).to_contain_text("Binary or large file, 20.0 MB")
    assert page.locator(".file").count() <= 50 and page.locator(".code tr").count() < 200


def test_failed_unchanged_conflicted_and_ready_look_different(server, project, repo, tabs):
    bodies = [acts(implementer="sys.exit(1)"), acts(implementer="pass"), writes({"app.txt": "mine\n"}), ""]
    tasks = [server.settle(server.submit(project, pipeline="solo", body=body)) for body in bodies]
    commit(repo, {"app.txt": "theirs\n"})
    page = tabs.open(server, f"/projects/{project}")
    for task, words in zip(
        tasks,
        ["Agent failed", "No change", "Conflicts with the target in app.txt", "Ready to merge"],
        strict=True,
    ):
        expect(card(page, task)).to_contain_text(words)
    expect(card(page, tasks[2])).not_to_contain_text("Ready to merge")
    assert len({card(page, task).get_attribute("class") for task in tasks}) == 4
