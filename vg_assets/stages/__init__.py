"""The stages of one split's build. None calls another, and none knows Dagster.

read -> probe -> cut -> score -> caption -> select -> encode -> audit -> publish
"""
