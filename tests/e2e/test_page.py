"""The status page, in a real browser."""

import json
import shlex

import pytest

from support import wait_until
from support.browser import Browser
from support.system import REPO, run

pytestmark = pytest.mark.extra

MARKUP = '<img src=x onerror="document.title=1">'
# How many pixels of a chart are in a line's colour, as opposed to the grey of its axes.
# It reads a copy, since Chromium warns of a canvas that is read often.
COLOURED = """(canvas => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
    copy.drawImage(canvas, 0, 0);
    return copy.getImageData(0, 0, canvas.width, canvas.height).data
        .filter((red, i, all) => i %% 4 == 0 && all[i + 3] > 200 && Math.abs(red - all[i + 2]) > 60).length;
    })(document.getElementById('%s-chart'))"""


@pytest.fixture
def browser(lab):
    run([REPO / "deploy/deps.sh", "monitoring"], timeout=280)
    return lab.own(Browser(lab))


def test_the_page_is_live_keeps_text_as_text_and_gives_commands_that_work(env, browser):
    env.js.create_stream(max_msg_size=2000)
    parked = env.emit("order", MARKUP, "</td><script>1</script>", {"pad": "x" * 3000})
    publisher = env.start("--ui", listen=True)
    address = f"http://127.0.0.1:{publisher.port}/"
    browser.open(address)
    wait_until(lambda: MARKUP in browser.text("#parked"), "the parked event")
    assert "</td><script>1</script>" in browser.text("#parked") and "refused 1 event" in browser.text("#verdict")
    assert browser.evaluate("[document.title, document.images.length, document.scripts.length]") == ["outboxd", 0, 1]
    assert browser.evaluate("document.querySelectorAll('.lane').length") == 16

    env.emit_many(500, aggregates=50)
    wait_until(lambda: "500 events sent" in browser.text("#rate-note"), "the count to follow")
    wait_until(lambda: all(browser.evaluate(COLOURED % chart) for chart in ("rate", "backlog", "delay")), "lines")
    browser.emulate(380, 800, "dark")
    assert browser.evaluate("document.documentElement.scrollWidth") <= 380

    retry, skip = browser.evaluate("[...document.querySelectorAll('#parked code')].map(each => each.innerText)")
    assert retry == f"outboxd retry {parked}"
    env.run(*shlex.split(skip)[1:])
    wait_until(lambda: "Nothing needs attention" in browser.text("#verdict"), "the page to clear")
    assert browser.text("#parked") == ""
    assert browser.console() == []
    assert set(browser.evaluate("performance.getEntriesByType('resource').map(each => each.name)")) == {
        address + "page.json"}

    env.nats.stop()
    wait_until(lambda: "cannot reach NATS" in browser.text("#verdict") and browser.text("#nats") == "NATS down")
    publisher.stop()
    wait_until(lambda: "does not answer" in browser.text("#verdict"), "the page to notice")


def test_the_page_shows_each_consumer_and_the_command_for_one_that_missed_events(env, browser):
    env.emit_many(3)
    env.drain()
    env.js.create_consumer("OUTBOX", "<b&billing")
    browser.open(f"http://127.0.0.1:{env.start('--ui', listen=True).port}/")
    wait_until(lambda: "3 messages" in browser.text("#consumers"), "the lag")
    env.js.purge_stream()
    wait_until(lambda: "Consumer <b&billing has missed events" in browser.text("#verdict"), "the problem")
    env.run(*shlex.split(browser.text("#consumers code"))[1:])
    wait_until(lambda: "Nothing needs attention" in browser.text("#verdict"), "the page to clear")
    assert browser.console() == []


def test_the_page_works_before_there_is_a_database(lab, browser):
    browser.open(f"http://127.0.0.1:{lab.outboxd().start('--ui', listen=True).port}/")
    wait_until(lambda: "cannot use PostgreSQL" in browser.text("#verdict"), "the fault")
    assert browser.text("#backlog") == "–" and browser.console() == []


def test_the_page_explains_an_event_and_an_aggregate(env, browser):
    def look_up(**fields):
        for name, value in fields.items():
            browser.evaluate(f"(input => {{ input.value = {json.dumps(value)};"
                             " input.dispatchEvent(new Event('input', {bubbles: true})) })"
                             f"(document.querySelector('[name={name}]'))")
        browser.evaluate("document.querySelector('#lookup button').click()")
        return wait_until(lambda: "Looking" not in (text := browser.text("#found")) and text, "the answer")

    env.js.create_stream(max_msg_size=2000)
    env.js.create_consumer("OUTBOX", "billing")
    env.js.create_consumer("OUTBOX", "search")
    _, parked, waiting = (env.emit("order", MARKUP, kind, {"pad": "secret" * size})
                          for kind, size in (("placed", 1), ("scanned", 500), ("shipped", 1)))
    browser.open(f"http://127.0.0.1:{env.start('--ui', listen=True).port}/")
    env.wait_state(parked, "parked")
    env.js.ack(env.js.fetch("OUTBOX", "billing", 1, wait=10)[0])
    wait_until(lambda: env.states().get("sent"), "the first event")

    assert "It waits behind #2" in look_up(event_id=waiting) and "placed" not in browser.text("#found")
    text = look_up(aggregate_type="order", aggregate_id=MARKUP)
    assert all(part in text for part in (MARKUP, "OUTBOX at sequence 1", "billing passed", "search behind"))
    assert "secret" not in text and browser.evaluate("document.images.length") == 0
    assert browser.text("#found code") == f"outboxd retry {parked}"
    browser.emulate(380, 800, "dark")
    assert browser.evaluate("document.documentElement.scrollWidth") <= 380
    assert "No event was ever committed" in look_up(aggregate_id="none")
    assert browser.console() == []
    assert "must be a UUID" in look_up(event_id="42")
