import csv
from pathlib import Path

import pytest

from tests.support.email_forms import DISCLAIMER, EMAIL_FORMS, QUOTED_JOB_REPLY, QUOTED_ORDER, SIGNATURE
from topicstream.scorer.preprocessing.cleaning import MAX_MESSAGE_CHARS, clean_text

TICKETS_CSV = (Path(__file__).parents[3] / "examples" / "tickets.csv").read_text(encoding="utf-8")
TICKETS = [row["text"] for row in csv.DictReader(TICKETS_CSV.splitlines())]
TICKET = "My parcel never arrived."


@pytest.mark.parametrize("form_name", EMAIL_FORMS)
def test_clean_text_email_form_returns_each_bare_ticket(form_name):
    assert TICKETS
    assert [clean_text(EMAIL_FORMS[form_name](ticket)) for ticket in TICKETS] == TICKETS


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Central bank holds interest rates",
        "  Indented, with a final newline.\r\n",
        "The test fails if a < b and c > d, or if a <b and c> d.",
        "WESTAMERICA BANCORP <WAB> 1ST QTR NET\nShares of <Evergreen Marine Corp> and <B> rose.",
        "R&D at AT&T; see the &notes; field",
        "Why is my <div> tag not centred?",
        "Why does <div>hello</div> overflow?",
        "Should I use <br> or a <p> element?",
        "This breaks the page:\n```\n<div><b>x</b></div>\n<script>run()</script>\n```",
        "List<String> does not convert to Map<K, V>",
        'Traceback (most recent call last):\n  File "app.py", line 3, in <module>\nKeyError: 1',
        "It prints nothing\n>>> parse(1)\n>>> parse(2)",
        "The query is slow\n--\nselect id from orders",
        "I see this error:\n> Payment declined",
        "The minister spoke on Monday.\n\n> Taxes will not rise.\n\nMarkets rallied.",
        "On 4 January 1920, Keynes wrote:\nThe treaty includes no provisions for recovery.",
        "Flight change\nFrom: London\nTo: Paris\nDate: 4 January\nTwo adults",
        "Best price for ten chairs?\nBest\nof three",
        "Best\nWireless Headphones",
        "Thanks to the new update, the app crashes.\nThanks to Dana I found the cause.",
        "Hello Kitty Backpack\nPink, 12 inches",
        "Hi-fi speakers. Dear to collectors.",
        "Report\n______\nQuarterly Results\nRevenue Up",
        "Is this in stock?\n\nBlue Garden Chair",
        "Please ship to:\n\nDana Example\n1 Sample Street\n+44 20 7946 0000",
        "Sent from my account to the wrong person. Can you reverse it?",
        "This email is confidential, but your system sent it to the wrong person. Who else has seen it?",
        "A confidential file reached someone other than the intended recipient. Disclosure is prohibited by our NDA.",
        "This message keeps appearing. It says that the file is confidential and copying is prohibited.",
        "Sorry, the box was empty. Hope you can replace it.",
        "می\u200cخواهم سفارش را لغو کنم",
    ],
)
def test_clean_text_plain_text_returns_same_object(text):
    assert clean_text(text) is text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fish &amp; chips &lt;FC&gt; &#8364;5&nbsp;each", "Fish & chips <FC> €5 each"),
        ("Soft toy.<br>Size: <b>10</b> cm", "Soft toy.\nSize: 10 cm"),
        ("<p>Is a < b in my &lt;div&gt; tag?</p>", "Is a < b in my <div> tag?"),
        ("<p>He said</p><blockquote>Taxes will rise.</blockquote>", "He said\n\nTaxes will rise."),
        ("<table><tr><td>red</td><td>chair</td></tr></table>", "red chair"),
        ('<div style="display:none"><div>Sale</div></div><p title="a>b">Rain</p><script>a<b</script>', "Rain"),
        ("<html><!--[if mso]><p>x</p><![endif]--><pre>a\n  b</pre></html>", "a\n  b"),
        ("Late parcel\n<div>Hi,<br>It is a week late.</div>", "Late parcel\nIt is a week late."),
        ('<div class="gmail_signature">I cannot log in.</div>', "I cannot log in."),
        ("The page (https://example.com/a?b=1) is down, says dana@example.com.", "The page is down, says."),
        (f"{TICKET}\n\nThanks,\nDana\n\nP.S. Cancel the lamp", f"{TICKET}\n\nP.S. Cancel the lamp"),
        (f"{TICKET}\nThanks\nDana\nCan you refund it?", f"{TICKET}\nCan you refund it?"),
        (f"{TICKET}\nThanks,\nDana\nOrder 12 arrived damaged", f"{TICKET}\nOrder 12 arrived damaged"),
        ("Thanks!\nWhere is my refund?", "Where is my refund?"),
        (f"{DISCLAIMER}\n\n{TICKET}", TICKET),
        (f"{TICKET} {DISCLAIMER}", TICKET),
        ("Al <a@example.com> wrote:\n> Which item?\nThe lamp.\n> Why?\nIt flickers.", "The lamp.\n\nIt flickers."),
        (f"{TICKET}\n\n> Our sale starts today.\n> Shop now.", TICKET),
        (f"> {TICKET}\n> Please trace it.", f"{TICKET}\nPlease trace it."),
        (f"Thanks!\n\n{QUOTED_JOB_REPLY}", "Thanks!"),
        (f"A VIP customer.\n\nBegin forwarded message:\n\n{TICKET}", f"A VIP customer.\n\n{TICKET}"),
        (f"FYI\n\nBegin forwarded message:\n\n> From: Al <a@example.com>\n> Date: 4 May\n>\n> {TICKET}", TICKET),
        ("Hi,\nWhich is better?\nBaseball", "Which is better?\nBaseball"),
        (f"Morning all,\n{TICKET}\n[image: logo]\nTa,\nJo", TICKET),
        (f"{TICKET}\n\nBest,\nJo\n\nJo Sample | Founder\nHelping teams hire faster", TICKET),
        (f"{TICKET}\n\n  On 5 May at 14:03, Shop<a@example.com> wrote:  We received your CV.", TICKET),
        (SIGNATURE, ""),
        (DISCLAIMER, ""),
        ("Sent from my iPhone", ""),
    ],
)
def test_clean_text_mixed_text_returns_written_content(text, expected):
    assert clean_text(text) == expected


@pytest.mark.parametrize(
    "comment", ["", "FYI", "Any update?", "See below.", "Fwd: Order", "I got this mail:", SIGNATURE]
)
def test_clean_text_comment_that_depends_on_quote_retains_quote(comment):
    assert "Your invoice is attached." in clean_text(f"{comment}\n\n{QUOTED_ORDER}")


def test_clean_text_reply_below_nonstandard_quote_prefix_retains_reply():
    assert TICKET in clean_text(f"Re: Delivery\n\nOn 4 May at 10:00, Al wrote:\n| Is it there?\n\n{TICKET}")


@pytest.mark.parametrize(
    ("prefix", "unit", "suffix"),
    [
        ("<html><style>", "p{margin:0}", "</style>"),
        ('<p><img src="data:image/png;base64,', "QUJD1abc", '"></p>'),
        ("", "QUJD1abc" * 9 + "\n", "\n"),
        ("", "> An old reply.\n", "\n"),
        ("", "https://example.com/a\n", "\n"),
        ("", " \n", ""),
    ],
)
def test_clean_text_content_after_four_megabytes_is_found(prefix, unit, suffix):
    assert clean_text(prefix + unit * (4_000_000 // len(unit)) + suffix + TICKET) == TICKET


def test_clean_text_deeply_nested_elements_returns_content():
    assert clean_text("<div>" * 40_000 + TICKET + "</div>" * 40_000) == TICKET


def test_clean_text_long_plain_text_returns_same_object():
    text = f"{TICKET}\n" * 10_000
    assert clean_text(text) is text


def test_clean_text_long_html_returns_bounded_prefix():
    cleaned = clean_text(f"<p>{TICKET}</p>" * 10_000)
    assert cleaned.startswith(TICKET)
    assert MAX_MESSAGE_CHARS / 2 < len(cleaned) <= MAX_MESSAGE_CHARS
