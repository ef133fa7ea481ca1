"""Sample taxonomies and texts for the demo's two fictional tenants."""

from topicstream.schemas.taxonomy import Taxonomy

NEWSROOM_TENANT = "newsroom"
HELPDESK_TENANT = "helpdesk"

NEWS_TAXONOMY = Taxonomy(labels=["Politics", "Business", "Sports", "Science", "Technology", "Health", "Entertainment"])
NEWS_TEXTS = [
    "The central bank raised interest rates again, and shares in the big lenders fell.",
    "A header in the last minute won the cup final for the home team.",
    "Astronomers found water vapour in the atmosphere of a distant planet.",
    "The senate passed the election reform bill after a night of debate.",
    "A chip maker's profits doubled on demand for its new AI processors.",
    "A new vaccine halved hospital admissions for flu in a large clinical trial.",
]

HELP_TAXONOMY = Taxonomy(labels=["Billing and refunds", "Shipping and delivery", "Login and passwords"])
HELP_TEXTS = [
    "My card was charged twice for one invoice. Please refund the second payment.",
    "The courier says my parcel was delivered, but nothing has arrived.",
    "I forgot my password and cannot sign in to my account.",
    "The app crashes with an error every time I open it since the last software update.",
]

ADDED_LABEL = "Software bugs"
CHANGED_HELP_TAXONOMY = Taxonomy(labels=[*HELP_TAXONOMY.labels, ADDED_LABEL])
