repo:
  namespace: caliper_rs
  api: v2.0
