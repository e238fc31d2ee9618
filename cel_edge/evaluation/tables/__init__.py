"""An evaluation in words and tables, which the terminal and the report both show."""

from .order import headline, outline, trace

__all__ = ["headline", "outline", "trace"]
