"""Sections that several kinds of study share."""
