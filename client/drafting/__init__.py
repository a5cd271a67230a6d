"""Drafting a study file from site tables or a data dictionary."""

from wardround.client.drafting.study import StudyDraft, Wishes, draft_study

__all__ = ["StudyDraft", "Wishes", "draft_study"]
