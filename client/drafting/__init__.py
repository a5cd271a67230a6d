"""Drafting a study file from site tables or a data dictionary."""

from wardround.client.drafting.study import Draft, Wishes, draft_study

__all__ = ["Draft", "Wishes", "draft_study"]
