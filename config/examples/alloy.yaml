# A bimetallic cluster under EMT: the search also decides which element sits where.
system:
  formula: Cu6Ag7
target:
  calculator: emt
budget:
  target_calls: 60
