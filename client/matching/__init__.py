"""Matching a site's columns to a study's variables from names, labels and levels alone."""

from wardround.client.matching.ranking import rank
from wardround.client.matching.terms import Match, MatchStatus, Term, name_key, same_name
from wardround.client.matching.vocabulary import Vocabulary, load_vocabulary

__all__ = ["Match", "MatchStatus", "Term", "Vocabulary", "load_vocabulary", "name_key", "rank", "same_name"]
