"""E-mail forms of a ticket. Each function in EMAIL_FORMS wraps a bare ticket in text that cleaning must remove."""

from html import escape

SIGNATURE = """Kind regards,
Dana Example
Office Manager | Example Ltd
1 Sample Street, London
T: +44 20 7946 0000 | dana@example.com | www.example.com
Sent from my iPhone"""

RECRUITER_SIGNATURE = """Kind regards,
Dana Example
Senior Recruiter, Talent Acquisition | Example Ltd
T: +44 20 7946 0000 | dana@example.com | www.example.com
We're hiring! See our open roles."""

DISCLAIMER = (
    "CONFIDENTIALITY NOTICE: This e-mail and any attachments are confidential and may be legally privileged. They are "
    "meant only for the named recipient. If you received this message in error, please notify the sender at once and "
    "delete it from your system. Any unauthorised use, copying or disclosure is prohibited. E-mail cannot be "
    "guaranteed to be secure or free of errors or viruses, and the sender accepts no liability for loss or damage "
    "caused by its transmission. Example Ltd is registered in England, company number 00000000, VAT number GB000000000."
)

WRAPPED_DISCLAIMER = """**********************************************************************
The contents of this communication, including any files sent with it, are
private and may contain proprietary material. Access by anyone other than the
addressee is not authorised. Should it have reached you by mistake, kindly
inform the sender and erase every copy. Example Bank plc is authorised and
regulated by the financial authority.
**********************************************************************"""

QUOTED_JOB_REPLY = """On Mon, 4 Jan 2027 at 09:12, Shop Support <help@example.com> wrote:
> Hello Dana,
> Thanks for applying for the warehouse job. We have received your CV and cover letter
> and will be in touch about an interview.
> Shop Careers"""

QUOTED_ORDER = """-----Original Message-----
From: Shop <orders@example.com>
Sent: Monday, January 4, 2027 9:12 AM
To: Dana Example
Subject: Your order confirmation

Thank you for your order 10442. Total paid: 49.90 by Visa. Your invoice is attached. We will e-mail you a tracking \
link when your parcel ships. Sign in to your account to manage the order."""

NEWSLETTER = "Our winter sale starts today, with free delivery on garden furniture and gift cards."
URL = "https://shop.example.com/account/orders/10442?utm_source=newsletter&utm_medium=email&session=8f3a9c2e7b1d4f60"
CSS_RULE = 'p.MsoNormal, li.MsoNormal {margin:0cm; font-size:11.0pt; font-family:"Calibri",sans-serif;}\n'


def wrap_in_outlook_html(ticket, css_rule_count=5, trailer=""):
    return (
        '<html xmlns:o="urn:schemas-microsoft-com:office:office"><head><meta http-equiv="Content-Type" '
        f'content="text/html; charset=utf-8"><style>{CSS_RULE * css_rule_count}</style></head><body lang="EN-GB">'
        '<div class="WordSection1"><p class="MsoNormal">Hi,<o:p></o:p></p>'
        f'<p class="MsoNormal">{escape(ticket)}<o:p>&nbsp;</o:p></p>{trailer}</div></body></html>'
    )


EMAIL_FORMS = {
    "greeting": lambda ticket: f"Hi team,\n\nHope you are well. {ticket}\n\nMany thanks,\nDana",
    "recruiter_signature": lambda ticket: f"{ticket}\n\n{RECRUITER_SIGNATURE}",
    "disclaimer": lambda ticket: f"{ticket}\n\n{DISCLAIMER}",
    "quoted_job": lambda ticket: f"{ticket}\n\n{QUOTED_JOB_REPLY}",
    "quoted_order": lambda ticket: f"{ticket}\n\n{QUOTED_ORDER}",
    "gmail_html": lambda ticket: (
        '<div dir="ltr"><div style="font-family:arial,sans-serif;font-size:small">Hi,<br><br>'
        f"{escape(ticket)}</div><div><br></div></div>"
    ),
    "outlook_html": wrap_in_outlook_html,
    "outlook_html_large_css": lambda ticket: wrap_in_outlook_html(ticket, css_rule_count=2500),
    "url": lambda ticket: f"{ticket} {URL}",
    "signature_and_disclaimer": lambda ticket: f"Hi team,\n\n{ticket}\n\n{SIGNATURE}\n\n{DISCLAIMER}",
    "formal_letter": lambda ticket: (
        f"Dear Sir or Madam,\r\n\r\nI trust you had a pleasant weekend.\r\n\r\n{ticket}\r\n\r\n"
        "I would be grateful for a prompt reply.\r\n\r\nYours faithfully,\r\n\r\nDr. Sam O'Sample\r\nPayroll Lead\r\n"
    ),
    "one_line_chat": lambda ticket: f"hey guys! {ticket} thanks a lot :)",
    "delimited_signature": lambda ticket: (
        f"{ticket}\n\n-- \nsam sample\nfreight and customs broker\nmobile 555-0100\nhttps://example.org/sam"
    ),
    "signature_without_sign_off": lambda ticket: (
        f"{ticket}\n\nSam Sample (they/them)\nAccounts Payable Lead\nExample Logistics Inc.\nDirect: (202) 555-0100"
    ),
    "mobile_footer": lambda ticket: f"{ticket}\n\nSent from my Samsung Galaxy smartphone.\n",
    "wrapped_disclaimer": lambda ticket: f"Good afternoon,\n{ticket}\nCheers\nSam\n\n{WRAPPED_DISCLAIMER}",
    "gateway_banner": lambda ticket: (
        "WARNING: This message came from outside your organisation. Be careful with links and attachments.\n\n"
        f"{ticket}\n\nPlease think of the planet before printing this."
    ),
    "reply_below_quote": lambda ticket: (
        f"On 05/01/2027 14:03, Example Shop wrote:\n> {NEWSLETTER}\n>\n> The shop team\n\n{ticket}\n\nSam"
    ),
    "wrapped_attribution": lambda ticket: (
        f"{ticket}\n\nOn Tue, Jan 5, 2027 at 2:03 PM Example Shop Customer Care <\nnews@example.com> wrote:\n\n"
        f"> {NEWSLETTER}\n>\n"
    ),
    "german_outlook_reply": lambda ticket: (
        f"{ticket}\n\n________________________________\nVon: Shop <news@example.com>\n"
        f"Gesendet: Dienstag, 5. Januar 2027 14:03\nAn: Sam Sample\nBetreff: Winter sale\n\n{NEWSLETTER}"
    ),
    "forward_without_comment": lambda ticket: (
        "---------- Forwarded message ---------\nFrom: Sam Sample <sam@example.org>\nDate: Tue, 5 Jan 2027 at 14:03\n"
        f"Subject: Quick question\nTo: <info@example.com>\n\n\nHello,\n\n{ticket}\n\nBest wishes,\nSam"
    ),
    "outlook_forward_with_fyi": lambda ticket: (
        f"FYI\n\n{SIGNATURE}\n\nFrom: Sam Sample <sam@example.org>\nSent: 05 January 2027 14:03\nTo: Dana Example\n"
        f"Subject: Urgent\n\n{ticket}"
    ),
    "gmail_html_reply": lambda ticket: (
        f'<div dir="auto">{escape(ticket)}<br clear="all"><br><span class="gmail_signature_prefix">-- </span><br>'
        '<div class="gmail_signature"><div>Sam Sample</div><div>Travel agent, <a href="https://example.org">Example '
        'Holidays</a></div></div></div><br><div class="gmail_quote"><div class="gmail_attr">El mar, 5 ene 2027, Shop '
        f'(&lt;news@example.com&gt;) escribió:<br></div><blockquote class="gmail_quote"><p>{NEWSLETTER}</p>'
        "</blockquote></div>"
    ),
    "apple_html_reply": lambda ticket: (
        f'<html><body dir="auto">{escape(ticket)}<br><br><div dir="ltr">Sent from my iPad</div><div dir="ltr"><br>'
        '<blockquote type="cite">On 5 Jan 2027, at 14:03, Shop &lt;news@example.com&gt; wrote:<br><br></blockquote>'
        f'</div><blockquote type="cite"><div dir="ltr">\ufeff{NEWSLETTER}</div></blockquote></body></html>'
    ),
    "outlook_html_reply": lambda ticket: wrap_in_outlook_html(
        ticket,
        trailer="<p>Thank you</p><table><tr><td><img src='cid:logo@1'></td><td><b>Sam Sample</b><br>Insurance Claims"
        '</td></tr></table><hr><div id="divRplyFwdMsg"><b>From:</b> Shop &lt;news@example.com&gt;<br><b>Sent:</b> 5 '
        f"January 2027 14:03<br><b>To:</b> Sam<br><b>Subject:</b> Winter sale</div><div>{NEWSLETTER}</div>",
    ),
    "inline_image": lambda ticket: (
        f'<p><img alt="logo" src="data:image/png;base64,{"iVBORw0KGgo1" * 20_000}"></p><p>{escape(ticket)}</p>'
    ),
}
