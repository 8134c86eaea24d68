"""Quirks that several providers share. Experimental: these modules may change between releases."""
