"""Every page, filled by the demo, in both themes, both languages and at a phone's width."""

import io
import re
from itertools import pairwise

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po
from hypothesis import given, settings
from hypothesis import strategies as st

from controltower.protocol.results import Step
from controltower.web.pages.filters import with_code
from controltower.web.pages.language import CATALOGUES, SENTENCES, translated
from controltower.web.pages.rendering import STATIC, TEMPLATES
from controltower.web.pages.step_graph import HEIGHT, WIDTH, lay_out
from tests.support.browser import PHONE, accessibility_faults, overflows
from tests.support.server import Server


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("demo"), arguments=("demo", "--pace=0")) as server:
        (project,) = (each["id"] for each in server.everything("/projects"))
        export, cent, tip, settle, research, readme = (
            server.settle(each) for each in server.everything(f"/projects/{project}/tasks")
        )
        server.land(server.act(readme, "start"))
        server.settle(server.approve(export), "merge_approval")
        talk = server.call("POST", f"/projects/{project}/conversations", {"message": "What next?"})
        server.settle(talk)
        tabs = [
            "",
            "/talk",
            "/insights",
            "/agents",
            "/settings",
            "/members",
            "/forge",
            "/secrets",
            "/commands",
        ]
        server.paths = [
            *(
                "/inbox",
                "/workers",
                "/projects/new",
                "/account",
                "/admin/people",
                "/admin/notifications",
                "/admin/audit",
                "/tasks/none",
            ),
            *(f"/projects/{project}{tab}" for tab in tabs),
            *(f"/tasks/{task['id']}" for task in (export, cent, tip, settle, research, readme)),
            *(f"/tasks/{settle['id']}/plan", f"/tasks/{settle['id']}/edit", f"/conversations/{talk['id']}"),
        ]
        yield server


@pytest.mark.parametrize(
    "how",
    [
        {
            "color_scheme": "light",
            "viewport": {"width": 1210, "height": 800},
        },  # the narrowest with four columns
        {"color_scheme": "dark", "locale": "ja", **PHONE},
    ],
    ids=["light-en-wide", "dark-ja-phone"],
)
def test_no_page_has_a_serious_accessibility_fault_or_scrolls_sideways(demo, tabs, how):
    page, faults = tabs.open(demo, "/login", token=None, **how), []
    faults += accessibility_faults(page)
    page.goto(demo.sign_in_link)
    for path in demo.paths:
        page.goto(demo.url + path)
        if page.locator(".diff").count():
            page.locator(".file").first.scroll_into_view_if_needed()
            page.locator(".code .added").first.wait_for()
            page.evaluate("scrollTo(0, 0)")
        faults += accessibility_faults(page) + [f"{path} overflows"] * overflows(page)
        assert page.locator("html").get_attribute("lang") == how.get("locale", "en")
    assert not faults, "\n".join(faults)


def test_the_board_loads_little_and_has_its_cards_in_the_html(demo):
    html = demo.http.get(demo.url + demo.paths[8]).text
    loaded = re.findall(r"/static/([\w./-]+\.(?:js|css))", html)
    assert "Add a tip to a bill" in html and len(loaded) > 4
    assert sum((STATIC / name).stat().st_size for name in loaded) < 150_000


def test_every_phrase_has_a_japanese_one_with_the_same_blanks():
    catalogue = read_po(
        io.BytesIO(b"\n\n".join(path.read_bytes() for path in sorted((CATALOGUES / "ja").glob("*.po"))))
    )
    phrases = {
        found[2]
        for found in extract_from_dir(TEMPLATES, [("**.html", "jinja2")], {"**.html": {"silent": "false"}})
    }
    assert len(phrases) > 300
    for phrase in phrases:
        english = phrase if isinstance(phrase, str) else phrase[0]
        assert english in catalogue, english
        japanese = catalogue[english].string if isinstance(phrase, str) else catalogue[english].string[0]
        assert japanese and set(re.findall(r"%\(\w+\)s", japanese)) == set(re.findall(r"%\(\w+\)s", english))


@pytest.mark.parametrize(
    ("english", "japanese"),
    [
        ("Number 12 in the merge queue.", "マージキューの 12 番目です。"),
        (
            "Needs a person: Round 3 was the last one allowed. The check `make {x}` failed.\nDone.",
            "対応が必要です: ラウンド 3 で上限に達しました。チェック `make {x}` が失敗しました。\nDone.",
        ),
        ("admin said: Done.", "admin のメッセージ: Done."),
        ("An agent's 3 words", "An agent's 3 words"),
    ],
)
def test_the_servers_own_sentences_are_translated_and_what_they_quote_is_not(english, japanese):
    assert translated("ja", english) == japanese


def test_each_of_the_servers_sentences_keeps_its_blanks_and_none_is_hidden_by_another():
    sentences = [
        each for each in read_po(io.BytesIO((CATALOGUES / "ja" / SENTENCES).read_bytes())) if each.id
    ]
    assert len(sentences) > 100
    for each in sentences:
        blanks = {name: str(1000 + at) for at, name in enumerate(re.findall(r"{(\w+)}", each.id))}
        assert set(re.findall(r"{(\w+)}", each.string)) == set(blanks)
        assert translated("ja", each.id.format_map(blanks)) == each.string.format_map(blanks)


@settings(max_examples=200, derandomize=True, database=None)
@given(st.lists(st.sets(st.integers(0, 7)), min_size=1, max_size=8))
def test_no_arrow_of_a_step_graph_passes_behind_a_step(needs):
    graph = lay_out(
        [
            Step(id=str(n), title="A", depends_on=[str(m) for m in each if m < n])
            for n, each in enumerate(needs)
        ]
    )
    boxes = {(node.x + WIDTH, node.y + HEIGHT // 2) for node in graph.nodes}
    assert len(boxes) == len(needs) and all(x <= graph.width and y < graph.height for x, y in boxes)
    for edge in graph.edges:
        stretches = [(int(x), int(y)) for x, y in re.findall(r"H(\d+)C\d+ (\d+)", edge)]
        assert stretches and not boxes.intersection(stretches[1:])
        assert all(later - earlier < 2 * WIDTH for (earlier, _), (later, _) in pairwise(stretches))


def test_code_in_plain_text_is_set_as_code_and_the_rest_stays_text():
    assert with_code("Run `a<b` <i>now") == "Run <code>a&lt;b</code> &lt;i&gt;now"
