"""A model that is searched as it is. The target only labels what is found."""

from luciola.campaign.strategies.default import Default
from luciola.settings import Settings


class FixedModel(Default):
    learns = needs_first_labels = False

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return not settings.surrogate.learn
