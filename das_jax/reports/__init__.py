"""Self-contained HTML pages. Users' text reaches them only through Jinja's escaping."""

import jinja2

LOADER = jinja2.PackageLoader("das_jax.reports")
TEMPLATES = jinja2.Environment(
    loader=LOADER,
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
TEMPLATES.filters["count"] = "{:,}".format
TEMPLATES.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}


def render(template: str, **values: object) -> str:
    """Fills a template."""
    return TEMPLATES.get_template(template).render(values)
