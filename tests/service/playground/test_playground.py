"""The playground in headless Chromium, on a server that needs a key."""

import json
import subprocess

import numpy as np
import onnxruntime
import pytest
from playwright.sync_api import expect

import lodserve
from lodserve import LoDTensor
from support.cases import DATA
from support.playground import error_beside, numbers, run, settled
from support.server import serving

TWO_LEVELS = [[[[1.5], [2]], []], [], [[[3]]]]


def test_every_example_runs_and_every_model_is_drawn(page):
    subjects = page.locator("#subjects option").evaluate_all("all => all.map(each => each.value)")
    assert {"op/sequence_pool", "op/relu", "model/ctr_dnn", "model/markup", "model/picky"} <= set(
        subjects
    )
    for subject in subjects:
        assert run(page, subject).startswith("Answered"), subject
        assert numbers(page), subject
        if subject.startswith("model/"):
            expect(page.locator("#graph .output").first).to_be_attached()


def test_an_optional_input_may_be_left_blank(page):
    given = {"history": {"sequences": [[1, 2]]}, "candidates": {"sequences": [[3, 4]]}}
    left_out = {"tags": "", "genres": "null", "words": " "}
    assert run(page, "model/scorer", given | left_out).startswith("Answered")
    assert numbers(page) == ["6", "7"]
    expect(page.locator("#fields .hint", has_text="optional")).to_have_count(3)


def test_booleans_are_shown_as_words(page):
    run(page, "op/logical_not", {"x": {"sequences": [[True, False], []]}})
    assert (numbers(page, "#inputs"), numbers(page)) == (["true", "false"], ["false", "true"])


@pytest.mark.parametrize(
    "written",
    [
        {"sequences": TWO_LEVELS, "lod_level": 2},
        {"data": [[1.5], [2], [3]], "lod": [[0, 2, 2, 3], [0, 2, 2, 3]]},
        {"data": [1.5, 2, 3], "shape": [3, 1], "lengths": [[2, 0, 1], [2, 0, 1]]},
    ],
)
def test_a_bracket_spans_each_sequence_of_each_level(page, written):
    run(page, "op/identity", {"x": written})
    for side in ("#inputs", "#outputs"):
        brackets = page.locator(f"{side} .bracket").evaluate_all(
            "all => all.map(each => [each.title, each.rowSpan])"
        )
        assert brackets == [
            ["Sequence 0 of level 0 has 2 sequences", 3],
            ["Sequence 0 of level 1 has 2 rows", 2],
            ["Sequence 1 of level 1 has 0 rows", 1],
            ["Sequence 1 of level 0 has 0 sequences", 1],
            ["Sequence 2 of level 0 has 1 sequence", 1],
            ["Sequence 2 of level 1 has 1 row", 1],
        ]
        assert numbers(page, side) == ["1.5", "2", "3"]
        first, second, third = page.locator(f"{side} .number").evaluate_all(
            "all => all.map(each => getComputedStyle(each).backgroundColor)"
        )
        assert first == second != third


@pytest.mark.parametrize(
    ("typed", "dtype", "drawn"),
    [
        ("[9223372036854775807]", "int64[1]", ["9223372036854775807"]),
        ("[1.0]", "float32[1]", ["1"]),
        ('[NaN, -Infinity, "Infinity"]', "float32[3]", ["NaN", "-∞", "∞"]),
        ("7", "int64[]", ["7"]),
        ("[]", "float32[0]", []),
    ],
)
def test_numbers_travel_as_they_were_typed(page, typed, dtype, drawn):
    run(page, "op/identity", {"x": typed})
    assert numbers(page, "#inputs") == numbers(page) == drawn
    expect(page.locator("#outputs figcaption")).to_contain_text(dtype)


def test_an_error_appears_beside_its_field_and_goes_when_mended(page):
    bad_lod = {"data": [1, 2], "lod": [0, 3]}
    assert run(page, "op/sequence_expand", {"y": bad_lod}) == "Refused with 422"
    assert "must end at 2" in error_beside(page, "y")
    page.get_by_role("button", name="Reset").click()
    run(page, "op/sequence_expand", {"ref_level": "5"})
    assert "got 5" in error_beside(page, "ref_level")
    assert run(page, "op/sequence_expand", {"x": "[1, 2"}) == "Not run"
    assert "x takes a tensor" in error_beside(page, "x")
    assert page.locator("[aria-invalid]").count() == 1
    page.get_by_role("button", name="Reset").click()
    assert settled(page).startswith("Answered")
    assert page.locator("[aria-invalid]").count() == 0


def test_a_server_that_has_gone_is_reported(page):
    page.route("**/v1/ops/relu", lambda route: route.abort())
    run(page, "op/relu")
    expect(page.locator("#request-error")).to_contain_text("does not answer")


@pytest.mark.parametrize(
    ("subject", "fields", "answer"),
    [
        ("op/sequence_pool", {"x": {"sequences": [[1, 2], []]}, "pad_value": "NaN"}, [3, np.nan]),
        ("op/concat", {"x": [{"data": [1, 2], "shape": [2, 1]}, [[3], [4]]]}, [1, 3, 2, 4]),
        ("model/markup", {}, [0, 0]),
    ],
)
def test_the_snippets_work_as_pasted(page, key, monkeypatch, subject, fields, answer):
    monkeypatch.setenv("LODSERVE_API_KEY", key)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    run(page, subject, fields)
    snippets = {}
    for language in ("Python", "curl"):
        page.get_by_label(language).check()
        page.get_by_role("button", name="Copy").click()
        expect(page.locator("#copy")).to_have_text("Copied")
        snippets[language] = page.evaluate("() => navigator.clipboard.readText()")
        assert snippets[language] == page.locator("#snippet").text_content()
        assert key not in snippets[language]

    printed = subprocess.check_output(["sh", "-c", snippets["curl"]])
    (from_curl,) = json.loads(printed)["outputs"].values()
    np.testing.assert_array_equal(np.array(from_curl["data"], float).ravel(), answer)
    exec(snippets["Python"], names := {})
    result = names["result"]
    (from_python,) = [result] if isinstance(result, LoDTensor) else result.values()
    np.testing.assert_array_equal(from_python.data.ravel(), answer)


def test_markup_stays_text(page, markup):
    run(page, "model/markup")
    expect(page.locator("#outputs figcaption")).to_contain_text(markup)
    expect(page.locator("#graph .input title")).to_contain_text(markup)
    expect(page.locator("#about")).to_contain_text(markup)
    assert page.locator("main img").count() == 0
    run(page, "model/markup", {markup: {markup: 1}})
    assert "<img src=x" in error_beside(page, markup)
    assert page.locator("main img").count() == 0


def test_a_large_result_is_cut_short(page):
    repeats = {"data": [0] * 1000, "lengths": [1000]}
    run(page, "op/sequence_expand_as", {"x": [[1] * 100], "y": repeats})
    assert len(numbers(page)) == 40 * 8
    expect(page.locator("#outputs")).to_contain_text("and 960 more rows")
    run(page, "op/sequence_pad", {"maxlen": "2000000"})
    expect(page.locator("#outputs")).to_contain_text("too large to draw")
    assert len(page.locator("#outputs").text_content()) < 1000
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the reply").click()
    padded = json.loads(download.value.path().read_bytes())["outputs"]["out"]
    assert [len(row) for row in padded["data"]] == [2_000_000] * 2


def test_the_rest_of_a_result_is_shown_on_request(page):
    x = np.arange(450).reshape(45, 10)
    run(page, "op/identity", {"x": x.tolist()})
    page.locator("#outputs").get_by_role("button", name="Show all").click()
    assert numbers(page) == [str(each) for each in x.flat]
    page.get_by_text("The whole reply").click()
    expect(page.locator("#reply-text")).to_contain_text("449")
    assert (
        json.loads(page.locator("#reply-text").text_content())["outputs"]["out"]["data"]
        == x.tolist()
    )

    run(page, "op/identity", {"x": {"data": [7], "lengths": [1] + [0] * 50}})
    expect(page.locator("#outputs")).to_contain_text("and more empty sequences")
    page.locator("#outputs").get_by_role("button", name="Show all").click()
    assert page.locator("#outputs .empty").count() == 50


def test_a_models_graph_is_drawn_and_its_onnx_file_downloads(page):
    graph = lodserve.load(DATA / "paddle" / "din" / "model", "numpy").graph
    run(page, "model/din")
    titles = page.locator("#graph .node text:first-of-type")
    expect(titles).to_have_count(len(graph.nodes))
    assert sorted(titles.all_text_contents()) == sorted(node.op.name for node in graph.nodes)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download ONNX").click()
    assert download.value.suggested_filename == "din-functions.onnx"
    session = onnxruntime.InferenceSession(download.value.path().read_bytes())
    assert "hist_item.lod0" in [each.name for each in session.get_inputs()]


def test_each_onnx_mode_is_explained_and_has_a_file_name_of_its_own(page):
    run(page, "model/senta_bow")
    meanings = {"inline": "Standard ops", "opaque": "own kernels", "functions": "runs in ONNX"}
    for mode, meaning in meanings.items():
        page.get_by_label("ONNX mode").select_option(mode)
        expect(page.locator("#model")).to_contain_text(meaning)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download ONNX").click()
        assert download.value.suggested_filename == f"senta_bow-{mode}.onnx"


def test_a_refused_download_is_explained(browser):
    with serving(f"din={DATA / 'paddle' / 'din'}", "--backend", "numpy") as server:
        page = browser.new_page()
        page.goto(f"{server.url}/#model/din")
        page.get_by_role("button", name="Download ONNX").click()
        expect(page.locator("#model-error")).to_contain_text("set --allow-downloads")
        page.close()


def test_it_works_by_keyboard_alone(page):
    page.goto("/#op/relu")
    page.reload()
    page.locator("#outputs .tensor").wait_for()
    keys = page.keyboard
    for _ in ("the link to the API reference", "the filter"):
        keys.press("Tab")
    keys.type("sequence_p")
    keys.press("Tab")
    for _ in ("sequence_pad", "sequence_pad_like", "sequence_pool"):
        keys.press("ArrowDown")
    expect(page.locator("h1")).to_have_text("sequence_pool")
    keys.press("Tab")
    keys.press("ControlOrMeta+a")
    keys.type('{"sequences": [[1, 2], [5]]}')
    keys.press("Control+Enter")
    expect(page.locator("#outputs .number")).to_have_text(["3", "5"])
    keys.press("Tab")
    keys.press("ArrowDown")  # from sum to average
    expect(page.locator("#outputs .number")).to_have_text(["1.5", "5"])
    assert page.url.endswith("#op/sequence_pool")


def test_nothing_sticks_out_of_a_narrow_screen(page):
    page.set_viewport_size({"width": 340, "height": 700})
    for subject in ("op/dynamic_lstm", "op/max_pool1d", "model/markup", "model/ctr_dnn"):
        run(page, subject)
        if subject.startswith("model/"):
            page.locator("#graph svg").wait_for()
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 340, subject


def test_a_wrong_key_is_asked_for_again(blank_page):
    blank_page.goto("/")
    blank_page.get_by_label("API key").fill("guess")
    blank_page.get_by_role("button", name="Connect").click()
    expect(blank_page.locator("#key-error")).to_have_text("the key is wrong")
    expect(blank_page.locator("#workspace")).to_be_hidden()


@pytest.mark.parametrize("path", ["nothing.js", "..%2F__init__.py", "%00", "%2E%2E"])
def test_only_the_pages_own_files_are_served(server, path):
    response = server.client.get(f"/static/{path}")
    assert response.status_code == 404
    assert "error" in response.json()
