"""The playground page, tested in headless Chromium."""

import shutil
from collections import Counter

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.http_server import ACME_TAXONOMY
from tests.support.settings import skip_or_fail
from topicstream.schemas.taxonomy import Taxonomy, parse_taxonomy
from topicstream.scorer.classifier import Classifier

HTML_MARKUP = "<img src=x onerror=alert(1)>"
EXPECT_TIMEOUT_MS = 30_000


@pytest.fixture(scope="module")
def browser():
    executable_path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if executable_path is None:
        skip_or_fail("The playground tests require chromium on PATH.")
    expect.set_options(timeout=EXPECT_TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def open_page(browser):
    """Provide a function that opens a server's playground.

    Teardown fails on any script error, dialog, content security policy violation or request to another host.
    """
    contexts = []
    violations = []

    def open_playground(server, fragment="", **context_options):
        def record_policy_violation(message):
            if "Policy" in message.text:
                violations.append(message.text)

        def record_external_request(request):
            if not request.url.startswith(server.url):
                violations.append(request.url)

        contexts.append(browser.new_context(**context_options))
        page = contexts[-1].new_page()
        page.on("pageerror", violations.append)
        page.on("dialog", violations.append)
        page.on("console", record_policy_violation)
        page.on("request", record_external_request)
        page.goto(f"{server.url}/{fragment}")
        expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
        return page

    yield open_playground
    for context in contexts:
        context.close()
    assert violations == []


def run_and_wait_for_response(page, action):
    """Call `action`, wait until `page` has rendered the results, and return the first classify request's body."""
    with page.expect_request("**/v1/classify") as request:
        action()
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    return request.value.post_data_json


def submit_form(page, text, labels):
    page.get_by_label("Text", exact=True).fill(text)
    page.get_by_label("Labels", exact=True).fill(labels)
    return run_and_wait_for_response(page, page.get_by_role("button", name="Classify").click)


def read_ranking_column(page, model_index):
    """Return the (label name, score) pairs in the ranking table's column for the model at `model_index`."""
    cells = page.locator(f"#ranking td:nth-child({model_index + 2})").all()  # Child 1 is the rank.
    return [(cell.locator("bdi").inner_text(), float(cell.locator(".number").inner_text()[:4])) for cell in cells]


def test_classify_view_two_models_renders_results_side_by_side(server, open_page, classifiers):
    text, label_names = "A late goal won the match.", ["Sports", "Weather", "Banking"]
    page = open_page(server, viewport={"width": 1400, "height": 900})
    run_and_wait_for_response(page, page.get_by_label("pair").check)
    run_and_wait_for_response(page, lambda: page.get_by_label("Min. confidence").fill("0.3"))
    submit_form(page, text, ", ".join(label_names))

    first_row = page.locator("#chart .chart-row").first
    first_label_name = first_row.locator("bdi").inner_text()
    for model_index, classifier in enumerate(classifiers.values()):
        _, [scores], [confidences] = classifier.classify_with_scores([text], Taxonomy(labels=label_names))
        expected_scores = dict(zip(label_names, scores, strict=True))
        ranking = read_ranking_column(page, model_index)
        assert dict(ranking) == pytest.approx(expected_scores, abs=0.006)
        assert [score for _, score in ranking] == sorted(dict(ranking).values(), reverse=True)
        track_box = first_row.locator(".track").nth(model_index).bounding_box()
        fill_box = first_row.locator(".fill").nth(model_index).bounding_box()
        expected_confidence = confidences[label_names.index(first_label_name)]
        assert fill_box["width"] / track_box["width"] == pytest.approx(expected_confidence, abs=0.01)
    marker_box = first_row.locator(".minimum").last.bounding_box()
    assert (marker_box["x"] - track_box["x"]) / track_box["width"] == pytest.approx(0.3, abs=0.01)
    chart_box, table_box = page.locator("#chart").bounding_box(), page.locator("#ranking").bounding_box()
    assert chart_box["x"] + chart_box["width"] < table_box["x"]
    assert chart_box["y"] == pytest.approx(table_box["y"], abs=20)


def test_classify_view_minimum_or_mode_change_updates_topics(server, open_page):
    page = open_page(server)
    submit_form(page, "Rain is due.", "Sports\nWeather\nBanking")
    run_and_wait_for_response(page, lambda: page.get_by_label("Min. confidence").fill("0"))
    expect(page.locator("#topics bdi")).to_have_count(3)
    run_and_wait_for_response(page, lambda: page.get_by_label("Min. confidence").fill("1"))
    expect(page.locator("#topics")).to_contain_text("No topic")
    run_and_wait_for_response(page, lambda: page.locator("#mode").select_option("single"))
    top_label_name, _ = read_ranking_column(page, 0)[0]
    expect(page.locator("#topics bdi")).to_have_text([top_label_name])
    expect(page.locator("#chart .minimum")).to_have_count(0)


def test_classify_view_edited_tenant_taxonomy_keeps_hidden_fields(server, open_page):
    page = open_page(server)
    labels_input = page.get_by_label("Labels", exact=True)
    labels_input.fill("Music\nTravel")
    assert run_and_wait_for_response(page, lambda: page.locator("#tenant").select_option("acme"))["tenant"] == "acme"
    expect(labels_input).to_have_value("Sports\nBusiness\nBusiness > Finance | Banks")
    expect(page.get_by_label("Min. score")).to_have_value("0.25")

    request_body = submit_form(page, "Oil fell.", "Business > Finance | Loans\nBusiness > Oil")
    finance_label = ACME_TAXONOMY.labels[2].model_copy(update={"description": "Loans"})
    oil_label = {"id": "Business > Oil", "name": "Oil", "parent": "biz"}
    expected = Taxonomy(labels=[ACME_TAXONOMY.labels[1], finance_label, oil_label], threshold=0.25)
    assert parse_taxonomy(request_body["taxonomy"]).version == expected.version

    run_and_wait_for_response(page, lambda: page.locator("#tenant").select_option(""))
    expect(labels_input).to_have_value("Music\nTravel")


def read_chart(page):
    """Map each label name in the chart to the value of its first bar, and the position of its minimum or None."""

    def read_percent(locator, css_property):
        return float(locator.first.evaluate(f"element => element.style.{css_property}").rstrip("%")) / 100

    return {
        row.locator("bdi").inner_text(): (
            read_percent(row.locator(".fill"), "width"),
            read_percent(row.locator(".minimum"), "left") if row.locator(".minimum").count() else None,
        )
        for row in page.locator("#chart .chart-row:has(.bars)").all()
    }


def load_tenant(page, tenant):
    return run_and_wait_for_response(page, lambda: page.locator("#tenant").select_option(tenant))


@pytest.mark.download
def test_classify_view_bars_show_measure_that_decides(server, open_page):
    classifier = server.classifiers["fast"] = Classifier(device="cpu")
    default_minimum = float(classifier.model.calibrator.min_confidence)
    text, labels = "Bond yields fell.", ["Banking", "Finance", "Sports"]
    server.taxonomies = {
        "by-score": Taxonomy(labels=labels, threshold=0.2),
        "mixed": Taxonomy(labels=[{"name": "Banking", "threshold": 0.2}, *labels[1:]]),
    }
    [result], [scores], [confidences] = classifier.classify_with_scores([text], Taxonomy(labels=labels))
    by_confidence = {
        name: pytest.approx((value, default_minimum), abs=1e-3) for name, value in zip(labels, confidences, strict=True)
    }
    by_score = {name: pytest.approx((value, 0.2), abs=1e-3) for name, value in zip(labels, scores, strict=True)}
    assert scores != pytest.approx(confidences, abs=0.01)

    page = open_page(server)
    assert submit_form(page, text, "\n".join(labels))["taxonomy"].keys() == {"labels", "mode"}
    assert read_chart(page) == by_confidence
    expect(page.locator("#minimum-value")).to_have_text(f"{default_minimum:.2f}")
    expect(page.locator("#topics .chip")).to_have_text(
        [f"{topic.name} {topic.confidence:.2f}" for topic in result.topics]
    )
    load_tenant(page, "by-score")
    assert read_chart(page) == by_score
    expect(page.locator("#chart-title")).to_have_text("Scores")
    load_tenant(page, "mixed")
    assert read_chart(page) == by_confidence | {"Banking": by_score["Banking"]}


def test_classify_view_slider_sets_field_that_decides_until_reset(server, open_page):
    page = open_page(server)
    taxonomy = run_and_wait_for_response(page, lambda: page.get_by_label("Min. confidence").fill("0.7"))["taxonomy"]
    assert (taxonomy["min_confidence"], "threshold" in taxonomy) == (0.7, False)
    load_tenant(page, "acme")
    taxonomy = run_and_wait_for_response(page, lambda: page.get_by_label("Min. score").fill("0.5"))["taxonomy"]
    assert (parse_taxonomy(taxonomy).threshold, "min_confidence" in taxonomy) == (0.5, False)
    assert run_and_wait_for_response(page, page.get_by_role("button", name="Reset").click)["tenant"] == "acme"
    expect(page.get_by_label("Min. score")).to_have_value("0.25")


def test_classify_view_edited_description_keeps_selection_and_cleaning_fields(server, open_page):
    labels = [{"name": "Billing", "exclude": ["refunds"]}, {"name": "Rest", "fallback": True}]
    settings = {"min_confidence": 0.333, "max_depth": 1, "clean_text": False}
    server.taxonomies = {"acme": Taxonomy(labels=labels, **settings)}
    page = open_page(server)
    load_tenant(page, "acme")
    request_body = submit_form(page, "Oil fell.", "Billing | Invoices\nRest | Anything")
    edited_labels = [labels[0] | {"description": "Invoices"}, labels[1] | {"description": "Anything"}]
    assert parse_taxonomy(request_body["taxonomy"]).to_dict() == Taxonomy(labels=edited_labels, **settings).to_dict()


@pytest.mark.parametrize(("text", "explanation"), [("Thanks!", "no subject"), ("明日は雨が降るでしょう", "language")])
def test_classify_view_unscored_text_explains_flag_without_chart(server, open_page, text, explanation):
    page = open_page(server)
    submit_form(page, text, "Sports\nWeather")
    expect(page.locator("#topics .flag")).to_contain_text(explanation)
    expect(page.locator("#chart")).to_be_hidden()


def test_live_view_shows_confidence_and_ids_of_topics_with_same_name(server, open_page):
    labels = [{"id": label_id, "name": "Login"} for label_id in ("app", "web")]
    server.taxonomies = {"acme": Taxonomy(labels=[*labels, "Other"], threshold=0.0)}
    page = open_page(server, "#live")
    expect(page.locator("#connection")).to_have_text("Connected")
    [result] = server.publish_texts("acme", ["I cannot sign in."])
    expect(page.locator("#events .chip")).to_have_text([f"Login {topic.confidence:.2f}" for topic in result.topics])
    expect(page.locator("#counts small")).to_have_text(["app", "web"])


def test_playground_keyboard_only_operates_both_views(server, open_page):
    page = open_page(server)

    def press_keys(*keys):
        for key in keys:
            page.keyboard.press(key)

    press_keys(*["Tab"] * 4, "ControlOrMeta+A")
    page.keyboard.type("Rain is due.")
    press_keys("Tab", "Tab", "ControlOrMeta+A")
    page.keyboard.type("Weather\nSports")
    assert run_and_wait_for_response(page, lambda: press_keys("Control+Enter"))["texts"] == ["Rain is due."]
    run_and_wait_for_response(page, lambda: press_keys("Tab", "Tab", "Space"))
    assert {name for name, _ in read_ranking_column(page, 1)} == {"Weather", "Sports"}
    press_keys(*["Shift+Tab"] * 6, "Enter")
    expect(page.get_by_role("heading", name="Latest events")).to_be_visible()


def test_classify_view_request_error_replaces_stale_scores(server, open_page):
    page = open_page(server)
    error_message = page.locator("#classify-error")
    submit_form(page, "Rain is due.", "x" * 400)
    expect(error_message).to_contain_text("labels[0].name")
    expect(page.locator("#ranking")).to_be_hidden()
    submit_form(page, "Rain is due.", "Weather")
    expect(error_message).to_be_hidden()
    server.stop()
    submit_form(page, "Rain is due.", "Weather")
    expect(error_message).to_contain_text("Cannot connect")


def test_live_view_published_events_renders_selected_tenant_only(server, open_page):
    server.taxonomies["globex"] = Taxonomy(labels=["Oil"], mode="single")
    page = open_page(server, "#live")
    expect(page.locator("#connection")).to_have_text("Connected")
    server.publish_texts("globex", ["Not for acme."])
    results = server.publish_texts("acme", [f"Story {index}" for index in range(70)])
    expect(page.locator("#total")).to_have_text("70 events")
    expect(page.locator(".excerpt")).to_have_text([f"Story {index}" for index in range(69, 19, -1)])
    rendered_counts = {
        row.locator("bdi").inner_text(): int(row.locator(".number").inner_text())
        for row in page.locator("#counts li").all()
    }
    assert rendered_counts == Counter(topic.name for result in results for topic in result.topics)

    with page.expect_response("**/v1/live/globex"):
        page.get_by_label("Tenant", exact=True).select_option("globex")
    server.publish_texts("globex", ["For globex."])
    expect(page.locator(".excerpt")).to_have_text(["For globex."])


def test_live_view_paused_updates_count_but_not_list(server, open_page):
    page = open_page(server, "#live")
    expect(page.locator("#connection")).to_have_text("Connected")
    server.publish_texts("acme", ["Before pause"])
    expect(page.locator("#total")).to_have_text("1 event")
    page.get_by_role("button", name="Pause").click()
    server.publish_texts("acme", ["While paused"])
    expect(page.locator("#total")).to_have_text("2 events")
    expect(page.locator(".excerpt")).to_have_text(["Before pause"])
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".excerpt")).to_have_text(["While paused", "Before pause"])


def test_live_view_server_restart_reconnects(server, start_server, open_page):
    page = open_page(server, "#live")
    expect(page.locator("#connection")).to_have_text("Connected")
    server.stop()
    expect(page.locator("#connection")).to_contain_text("Disconnected")
    start_server(http_port=server.address[1])
    expect(page.locator("#connection")).to_have_text("Connected")


def test_playground_markup_in_narrow_viewport_renders_as_text_without_overflow(server, open_page):
    label_names = [HTML_MARKUP, "[bold]", "=1+1", "[SEP]", "W" * 200]
    server.taxonomies = {HTML_MARKUP: Taxonomy(labels=label_names, threshold=0.0)}
    page = open_page(server, viewport={"width": 340, "height": 700})
    run_and_wait_for_response(page, page.get_by_label("pair").check)
    run_and_wait_for_response(page, lambda: page.locator("#tenant").select_option(label=HTML_MARKUP))
    for selector in ["#topics", "#chart", "#ranking"]:
        assert set(page.locator(f"{selector} bdi").all_inner_texts()) == set(label_names)
    assert page.evaluate("document.documentElement.scrollWidth") == 340

    page.get_by_role("link", name="Live").click()
    expect(page.locator("#connection")).to_have_text("Connected")
    server.publish_texts(HTML_MARKUP, [HTML_MARKUP + "W" * 200])
    expect(page.locator(".excerpt")).to_have_text([HTML_MARKUP + "W" * 200])
    expect(page.locator("main img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_playground_token_as_password_authenticates_both_views(start_server, open_page):
    page = open_page(start_server(http_token="secret"), http_credentials={"username": "", "password": "secret"})
    expect(page.locator("#ranking")).to_be_visible()
    page.get_by_role("link", name="Live").click()
    expect(page.locator("#connection")).to_have_text("Connected")


def test_cross_origin_browser_requests_do_not_reach_handlers(server, browser, monkeypatch):
    requested_tenants = []

    def record_taxonomy_lookup(tenant):
        requested_tenants.append(tenant)
        return ACME_TAXONOMY

    monkeypatch.setattr(server, "get_taxonomy", record_taxonomy_lookup)
    script = """async (baseUrl) => {
        const body = JSON.stringify({texts: ["x"], tenant: "acme"});
        await Promise.allSettled([
            fetch(`${baseUrl}/v1/taxonomies/acme`),
            fetch(`${baseUrl}/v1/taxonomies/acme`, {mode: "no-cors"}),
            fetch(`${baseUrl}/v1/classify`, {method: "POST", body, mode: "no-cors"}),
            fetch(`${baseUrl}/v1/classify`, {method: "POST", body, headers: {"Content-Type": "application/json"}}),
        ]);
    }"""
    with browser.new_context(bypass_csp=True) as context:
        page = context.new_page()
        page.goto(f"http://localhost:{server.address[1]}/healthz")  # The same server, with a different origin.
        page.evaluate(script, server.url)
        assert requested_tenants == []
        page.evaluate(script, "")  # Same-origin requests succeed, except the POST without a JSON content type.
        assert len(requested_tenants) == 3
