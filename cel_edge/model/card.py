"""The card of a model that was made from another."""

from ..text import markdown
from .folder import CARD, Model


def derived_card(verb: str, original: Model, lines: list[str]) -> str:
    """The card of a model made from `original`: what was done, then the original's card."""
    card = original.folder / CARD
    return "\n".join(
        [
            f"# {verb} from model {original.hash}\n",
            *(f"- {markdown(line)}" for line in lines),
            "\nThat model's card follows. Its data and limits still apply, but not its figures.\n",
            card.read_text("utf-8", errors="replace") if card.is_file() else "",
        ]
    )
