"""The stages of one split's build. None calls another, and none knows Dagster.

read -> probe -> select -> encode -> audit -> publish
"""
