"""Builders for small dumps in Wikimedia's formats, and a sample wiki."""

import bz2
import gzip
from xml.sax.saxutils import escape, quoteattr

ENGLISH_NAMESPACES = {4: "Wikipedia", 6: "File", 10: "Template", 14: "Category"}


def build_xml_dump(pages, *, first_id=1, wiki="testwiki", namespaces=ENGLISH_NAMESPACES):
    """Build an XML dump from `pages`, which maps titles to wikitext. Page IDs start at `first_id`."""
    namespace_by_prefix = {prefix: namespace for namespace, prefix in namespaces.items()}
    parts = [
        '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" version="0.11">\n<siteinfo>',
        f'<dbname>{wiki}</dbname><case>first-letter</case><namespaces><namespace key="0" />',
        *(f'<namespace key="{namespace}">{prefix}</namespace>' for namespace, prefix in namespaces.items()),
        "</namespaces></siteinfo>\n",
    ]
    for page_id, (title, text) in enumerate(pages.items(), first_id):
        namespace = namespace_by_prefix.get(title.partition(":")[0], 0)
        target = text.removeprefix("#REDIRECT [[").partition("]]")[0]
        redirect = f"<redirect title={quoteattr(target)} />" if text.startswith("#REDIRECT") else ""
        parts.append(
            f"<page><title>{escape(title)}</title><ns>{namespace}</ns><id>{page_id}</id>"
            f"{redirect}<revision><id>9</id><text>{escape(text)}</text></revision></page>\n"
        )
    return "".join([*parts, "</mediawiki>\n"]).encode()


def build_sql_dump(table, columns, rows, *, wiki="testwiki", separator=","):
    """Build an SQL dump of `table`. `columns` is a space-separated string, and `separator` joins the rows."""
    definitions = "".join(f"  `{column}` varbinary(255) NOT NULL,\n" for column in columns.split())
    definitions += f"  PRIMARY KEY (`{columns.split()[0]}`)\n"
    values = separator.join(f"({','.join(map(_format_sql_literal, row))})" for row in rows)
    insert = f"INSERT INTO `{table}` VALUES {values};\n" if rows else ""
    return f"-- Database: {wiki}\nCREATE TABLE `{table}` (\n{definitions});\n{insert}-- Dump completed\n".encode()


def _format_sql_literal(value):
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
    return "NULL" if value is None else str(value)


def write_dump(path, content):
    """Write `content` to `path`, compressed according to its suffix, and return `path`."""
    path.write_bytes({".bz2": bz2.compress, ".gz": gzip.compress}.get(path.suffix, bytes)(content))
    return path


def build_wikitext(subject, *categories):
    category_links = "".join(f"[[Category:{category}]]" for category in categories)
    return f"'''{subject}''' is the subject of this article.\n==More==\n{category_links}"


PAGES = {
    "Category:Topics": "",
    "Category:Science": "[[Category:Topics]] [[Category:Physics]]",
    "Category:Sports": "[[Category:Topics]]",
    "Category:Physics": "[[Category:Science]]",
    "Category:Optics": "[[Category:Physics]]",
    "Category:Lenses": "[[Category:Optics]]",
    "Category:Ball games": "[[Category:Sports]]",
    "Light": build_wikitext("Light", "Optics"),
    "Prism": build_wikitext("Prism", "Lenses"),
    "Tennis": build_wikitext("Tennis", "Ball games", "Optics"),
    "Spin": build_wikitext("Spin", "Ball games", "Physics"),
}
EXPECTED_LABELS = {"Light": ["Science"], "Tennis": ["Sports"], "Spin": ["Science", "Sports"]}
