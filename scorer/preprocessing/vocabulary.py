"""The words of messages that have no topic."""

# ruff: noqa: SIM905

import re

# Function words and vague words. A few of them have no topic, but a whole sentence of them can have one.
NEUTRAL_WORDS = frozenset(
    """a about above after again all already also am an and another any anybody anyone anything are as at be
    because been before being below both but by can could did do does doing dont down each either else even
    ever everybody everyone everything few for from further had has have having he her here him his how i if
    im in into is it its ive just let lets many may me might mine more most much must my myself neither no
    nobody none nor not nothing now of off on once one only or other our ours out over own per quite rather
    same shall she should so some somebody someone something still such than that thats the their them then
    there these they this those though through to too u until up ur us very was we were what whats whatever
    when where which who whom why will with would ya yet you your yours yourself cant cannot didnt doesnt
    isnt wont come get go going know like look mean need see say said saying stuff think thinking thing
    things try wait waiting good great bad happy day morning afternoon evening night """.split()
)

# Words that indicate no topic in any number. A word that can name a topic alone ("work", "time", "home", "email",
# "cancel") belongs in MESSAGE_KINDS instead.
FILLER_WORDS = NEUTRAL_WORDS.union(
    # Greetings and farewells.
    """bye care cya dear dude ello farewell folks friend gm gn gnight goodbye hej obrigado au revoir
    goodnight greetings guys hello helo hey heya hi hii hiya hlo howdy later madam mam mate nighty nite sir
    soon sup team ttyl wassup welcome yo bro bruh buddy adios aloha arigato bonjour bonsoir buongiorno ciao
    danke gracias grazie hallo hola merci namaste olá salut shalom спасибо привет
    こんにちは ありがとう 你好 谢谢 감사합니다 """
    # Thanks, apologies and wishes.
    """advance apologies appreciate appreciated appreciation best bless blessings bother cheers congrats
    congratulations cordially enjoy excuse faithfully glad grateful heaps hope hoping hugs kind kindly lot
    lots luck million obliged pardon patience please pleasure pls plz regards respectfully sincerely sorry
    ta thank thanks thankyou thanx thnx thx tia tnx tq truly ty tysm warm warmly well wishes worries xoxo xx """
    # Acknowledgements and reactions.
    """absolutely ack acknowledged actually agree agreed alright amazing anyhow anytime anyway awesome
    brilliant certainly cool correct course definitely ditto done duly dunno exactly excellent fair enough
    fantastic finally fine finished got gotcha kidding righto guess idk indeed interesting kk likewise
    lovely maybe nah neat never nevermind nice nope noted nvm ok okay okey okie dokie oky perfect perhaps
    probably really right seriously sorted sounds suppose sure totally true understood wonderful ye yea yeah
    yep yes yup ah aha argh aw aww blah eh er erm err ha haha hehe hm hmm hmph huh lmao lol meh mhm mm oh
    oof ooh oops ouch pfft phew rofl sigh tsk ugh uh um umm whoa whoops woohoo wow xd yada yay yikes afk brb
    btw fyi gg gtg hbu idc imo jk ngl np ofc omg smh tbh tgif wtf yw """
    # Urgency, vague requests and placeholders.
    """asap urgent urgently important immediately bump ping pong quick question questions etc re fw fwd cc
    bcc ps nb blank dummy empty false foo foobar baz xyz abc misc na nan nil null placeholder tbc tbd test
    testing tst todo undefined unknown unspecified untitled ignore disregard wasd lorem ipsum dolor amet
    consectetur adipiscing elit eiusmod tempor """.split()
)

_DATES = """
    monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri january february march
    april june july august september october november december jan feb mar apr jun jul aug sep sept oct nov
    dec today tomorrow week weeks weekend days next pm"""
_MAIL = "message messages email emails mail mailbox address reply replies response respond note"

# Each kind is a pattern that identifies it, and the further words that such a message can contain.
_KINDS = {
    # Out-of-office replies.
    r"out of (?:the )?office|\booo\b|auto(?:matic|mated)?[- ]?(?:reply|response)|(?:am|['’]m|currently) away"
    r"|(?:away|leave|holiday|vacation) (?:until|with)|away from|(?:on|upon) my return|office is closed"
    r"|back (?:on|next) |(?:no|limited) access to (?:my )?e-?mails? (?:until|during)": f"""
        {_DATES} {_MAIL} office ooo auto automatic automated away currently annual parental maternity
        paternity sick leave holiday holidays vacation business trip travelling traveling limited
        intermittent access return returning returns back desk contact colleague matters matter enquiries
        inquiries queries assistance immediate meantime absence during period time possible closed shortly
        reopen reopens delay delayed checking reach call manager upon require""",
    # Automatic acknowledgements.
    r"we(?: have|['’]ve)? received your|thanks?(?: you)? for (?:contacting|getting in touch|reaching out)"
    r"|not monitored|unmonitored|(?:auto|system|automatically)[- ]?generated|do not (?:reply|write)|be in touch"
    r"|important to us|your \w+ (?:has been|was) (?:received|recorded|read|saved)": f"""
        {_MAIL} received request enquiry inquiry submission recorded read saved contacting getting reaching
        touch member shortly within hours business days back automatic automatically auto generated system
        acknowledgement notification monitored unmonitored possible write line signature required""",
    # Requests for a call or a reply.
    r"\b(?:call|ring|phone|contact|text|email) me\b(?! an?\b)|give me a (?:call|ring)|get back to me|(?:please"
    r"|pls|kindly) (?:call|reply|respond|advise|help)\W*(?:me|back|asap|urgently|$)": f"""
        {_DATES} call ring phone contact text email back give reply respond advise help possible chance
        convenience earliest free number moment minute""",
    # Closing a ticket.
    r"\bclose (?:this|the|my|it)\b|can be closed|\b(?:re)?solved|no (?:further|more) |never ?mind|no problem"
    r"|all set|(?:works|working) now|works for me": """
        close closed ticket case request issue problem solved resolved mark fixed action needed required
        remarks longer mind set works working ahead feel free help""",
    # Following up, and referring to other text.
    r"any (?:update|news)s?(?: on (?:this|it|that))?\W*$|follow(?:ing)?[- ]up|checking in|\b(?:see|as|to the"
    r"|per) (?:my )?(?:below|above|attach|previous|subject|discussed|last|title|the (?:\w+ )?(?:below|above"
    r"|attach))|attached|\b(?:below|inline)\b|\bforwarding\b|(?:handle|look (?:at|into)|deal with"
    r"|help with) this\b": f"""
        {_MAIL} update updates news follow following checking attached attachment attachments file find
        previous subject discussed last title inline answers comments forwarding forwarded handle deal take
        help thread details""",
    # Pleasantries.
    r"\b(?:thanks?|thx|appreciated?|grateful|hope|hoping|trust|sorry|apologies|forward to|hesitate|have an? "
    r"|happy|enjoy|take care|stay safe|(?:meet|see|talk to) you|(?:talk|speak) (?:soon|later)|let me know"
    r"|next time)": f"""
        {_DATES} {_MAIL} help helps helping time assistance attention consideration understanding update
        feedback letting getting back answer prompt reading finds trust late trouble forward looking hearing
        hear hesitate touch take stay safe keeping meet talk speak greatly pleasant restful rest received
        information long""",
    # Conversation management.
    r"hold on|hang on|(?:a|one) (?:moment|minute|sec)|never mind|no (?:idea|rush|comment|answer)|who knows"
    r"|on my way|(?:anyone|anybody|you) (?:there|here|around|reading)|can i ask|(?:i['’]?m|i am) back"
    r"|not (?:applicable|provided)|how (?:are|about) you|how(?:['’]s| is) it going|are you (?:still )?there"
    r"|forget it|(?:sign|logg)ing off|that(?:['’]s| is) (?:all|it|everything)|nothing (?:else|to add)|\b(?:good"
    r"|great) (?:morning|evening|day|to know)|wrong (?:window|chat|person)|sent (?:by|too)|(?:mean"
    r"|meant) to send|carry on|moving on|go ahead|no way": """
        hold hang moment minute sec second gimme give mind idea rush comment answer knows way around reading
        ask back applicable provided wrong window chat person sent send meant accident mistake elsewhere
        carry moving ahead forget signing logging add""",
    # Test messages.
    r"\btest|\bdummy|\bplaceholder|\bignore|\bdisregard|hello world|lorem|foo bar|mic check|one,? two"
    r"|checking (?:this|the)": """
        message entry content text ticket post final last action needed world sit bar mic check two three
        checking works form process""",
    # Placeholders and events that chat and mail programs insert.
    r"^\W*(?:no (?:subject|title|data|text|content)|(?:empty|new|original|end of) \w+)\W*$"
    r"|^\s*[\[(<{%].*[\])>}%]\s*$|has (?:joined|left)|message (?:was|has been) (?:deleted|removed)|(?:chat"
    r"|conversation|call) (?:ended|closed)|left blank|^(?:ref|id|img)[\W_]+\w*\d|\.(?:jpe?g|png|pdf)$|^(?:type"
    r"|enter|write|add|insert) (?:your |a )?(?:text|description|title|comment|\w+ here)\W*$": """
        subject title data text content message original end document thread image sticker gif photo video
        voice audio removed deleted redacted inaudible unintelligible silence crosstalk user joined left
        chat conversation call ended closed page intentionally ref id img jpg jpeg png pdf type enter write
        add insert description comment body name first last background noise music""",
    # Mailing-list and web page footers.
    r"\b(?:site|we) uses? cookies|(?:accept|allow|reject) all|cookie (?:settings|preferences|notice)"
    r"|you are receiving|(?:update|manage) your (?:\w+ )?(?:preferences|settings)|if you no longer"
    r"|rights reserved|copyright \d|conditions apply|by continuing|click here|skip to|back to top|(?:learn|read"
    r"|show) (?:more|less)\W*$": f"""
        {_MAIL} site website use uses cookies cookie improve experience accept allow reject settings
        preferences notice details similar technologies browsing consent receiving signed subscribed update
        manage stop unsubscribe longer wish receive hear opt list mailing rights reserved copyright terms
        conditions apply continuing click skip main content back top learn read show less""",
    # Single sentences of disclaimers.
    r"if you (?:are not the|(?:have )?received this)|unauthori[sz]ed \w+ is|views of the|opinions are"
    r"|internal use only|purposes only|without (?:prejudice|notice)|do not (?:distribute|click)"
    r"|cannot be guaranteed": f"""
        {_MAIL} intended recipient received error delete notify sender destroy copies unauthorised
        unauthorized use prohibited strictly views represent company opinions alone internal information
        informational purposes without prejudice notice subject change distribute click links unless
        recognise recognize transmission guaranteed free""",
}
MESSAGE_KINDS = tuple((re.compile(pattern, re.I), frozenset(words.split())) for pattern, words in _KINDS.items())
