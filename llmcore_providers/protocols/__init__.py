"""The wire protocols, one package each. Experimental: these modules may change between releases."""
