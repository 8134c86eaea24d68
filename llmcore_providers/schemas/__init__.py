"""JSON Schema in the dialect that each maker's models take. Experimental.

Answers and arguments are checked against the original schema, so a rewritten one may say less than it does.
"""
