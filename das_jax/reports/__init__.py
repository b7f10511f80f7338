"""Self-contained HTML pages. Users' text reaches them only through Jinja's escaping."""

import jinja2

from das_jax.reports import messages, wording

LOADER = jinja2.PackageLoader("das_jax.reports")
TEMPLATES = jinja2.Environment(
    loader=LOADER,
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["t"] = wording.bilingual
TEMPLATES.filters.update(
    chance=wording.chance,
    count="{:,}".format,
    listed=wording.listed,
    name=wording.name,
    percent=wording.percent,
    place=messages.place,
    texts=wording.texts,
    translated=messages.translated,
)
TEMPLATES.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}


def render(template: str, **values: object) -> str:
    """Fills a template."""
    return TEMPLATES.get_template(template).render(values)
