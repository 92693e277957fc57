"""Show results as text, as HTML and as plots. Names from a model are always escaped."""

from . import text


class Shown:
    """Gives a result the text function and the HTML macro that are named after its class."""

    def __repr__(self) -> str:
        return text.printable(getattr(text, type(self).__name__.lower())(self))

    def _repr_html_(self) -> str:
        from .html import styled  # so that the commands start without jinja2

        return styled(type(self).__name__.lower(), self)
