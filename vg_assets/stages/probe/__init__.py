"""The `clip_index` stage: what each row's file contains, and whether the recipe can use it."""
